"""Tables to `Episodes`: roles, labels, bins and checks."""
