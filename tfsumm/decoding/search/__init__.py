"""Finds candidate summaries, by beam search or by sampling. This is the second stage."""
