"""All that training, search and the export know of a network.

Ids below `Codec.size` are the vocabulary's, starting with UNK, PAD, START and STOP. Each article
numbers its own unknown words from there on. An article has any number of hypotheses, and a row is
one hypothesis of one article; an article's rows are consecutive. What goes in and out of a step of
search is int64: see `arithmetic.wide`.
"""
