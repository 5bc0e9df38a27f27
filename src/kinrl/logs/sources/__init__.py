"""Files, frames and databases, each opened as a table."""
