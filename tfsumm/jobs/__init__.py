"""A corpus to a file: what `summarize` and `check` do."""
