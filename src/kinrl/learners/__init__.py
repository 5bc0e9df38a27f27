"""Episodes to policies and models."""
