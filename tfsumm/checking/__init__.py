"""Decides whether an article supports each sentence of a summary."""
