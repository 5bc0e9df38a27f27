"""From a source to a `Log`, or to the decisions that are still to be made."""
