"""Holds the networks, and the base interfaces through which the rest of the package uses them."""
