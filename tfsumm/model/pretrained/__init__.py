"""A checkpoint's files, tensors and tokenizers, whatever its architecture."""
