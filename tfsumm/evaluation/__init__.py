"""Metrics, baselines, analyses and reports."""
