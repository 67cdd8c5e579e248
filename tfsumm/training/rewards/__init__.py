"""Computes the rewards of the self-critic term."""
