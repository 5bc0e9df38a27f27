"""Recognising the rows that a stored log already holds."""
