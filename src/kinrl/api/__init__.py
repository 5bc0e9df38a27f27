"""The calls at the top of the package: fit, evaluate, load and explore."""
