"""Greedy, sampled and beam search over the one decoder step."""
