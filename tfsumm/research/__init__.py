"""The network and its layers as ordinary Keras, for a researcher's own code."""
