"""Corpus readers, prepared examples and the tf.data pipelines."""
