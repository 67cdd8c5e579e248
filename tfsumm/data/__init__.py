"""Corpora, text <-> tokens, vocabularies and input pipelines."""
