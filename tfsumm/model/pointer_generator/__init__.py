"""Implements the pointer-generator with coverage (See, Liu and Manning 2017)."""
