"""Turns a row into a summary, in stages: reading, search, ranking and text."""
