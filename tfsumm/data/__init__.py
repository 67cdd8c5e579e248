"""Reads corpora into rows and splits, and runs jobs over them."""
