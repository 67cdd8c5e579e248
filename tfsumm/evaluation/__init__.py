"""Computes metrics and baselines, and writes reports."""
