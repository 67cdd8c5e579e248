"""Defines the interfaces through which training, search and the export use a network.

Ids below `Tokenizer.size` belong to the vocabulary, and start with UNK, PAD, START and STOP. Each
article numbers its own unknown words from there on, as in the extended vocabulary of See et al.

An article has any number of hypotheses. A row is one hypothesis of one article, and an article's
rows are consecutive. The inputs and outputs of a search step are int64: see `compute.wide`.
"""
