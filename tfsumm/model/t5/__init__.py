"""T5 and mT5: their configs, their weights' names and their SentencePiece tokenizer."""
