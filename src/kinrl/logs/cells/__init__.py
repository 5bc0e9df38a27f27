"""A table of cells, and typing them as labels, numbers, truth values and instants."""
