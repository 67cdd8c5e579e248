"""Reads and writes run folders, checkpoints and exports, and opens a model from them."""
