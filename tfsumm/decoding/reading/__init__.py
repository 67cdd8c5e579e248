"""Builds a row's prompt, and decides what is read of its article. This is the first stage."""
