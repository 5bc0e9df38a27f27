"""Flags and messages. Commands import the library inside their bodies, so that `--help` is quick."""
