"""Prepared examples, their order, and tf.data's batches of them."""
