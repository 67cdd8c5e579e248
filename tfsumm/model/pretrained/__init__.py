"""Reads a checkpoint's files, tensors and tokenizer, whatever its architecture."""
