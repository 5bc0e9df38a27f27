"""From a log to groups, policies and their held-out value."""
