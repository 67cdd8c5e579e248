"""BART: its config, its weights' names and its byte-level tokenizer."""
