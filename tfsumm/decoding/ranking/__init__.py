"""The third stage: which candidate is the best, and how risky it is."""
