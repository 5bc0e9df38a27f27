"""Policies, the agent that runs them, and their files."""
