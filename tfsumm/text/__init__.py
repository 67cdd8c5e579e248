"""Handles tokens, vocabularies and sentences, and writes ids out as text."""
