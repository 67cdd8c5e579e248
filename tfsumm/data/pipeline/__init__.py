"""Stores tokenized examples, orders them, and batches them with tf.data."""
