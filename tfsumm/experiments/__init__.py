"""Implements the `compare` and `analyze` commands."""
