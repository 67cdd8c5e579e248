"""Exposes the network as ordinary Keras, for a researcher's own code."""
