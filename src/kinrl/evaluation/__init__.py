"""A policy, episodes and an already fitted model to a value."""
