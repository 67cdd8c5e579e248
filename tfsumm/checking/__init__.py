"""Whether an article supports each sentence of a summary: the evidence, and the verdict."""
