"""Implements the `summarize` and `check` commands, which turn a corpus into a file."""
