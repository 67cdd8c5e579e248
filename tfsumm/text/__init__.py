"""Tokens, vocabularies, sentences, and writing ids out as text."""
