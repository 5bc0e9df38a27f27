"""A recurrent model of a log, which tasks share. Only `fitting` and `control` import JAX."""
