"""Corpora, their rows, fields and splits, and a job's journal and workers."""
