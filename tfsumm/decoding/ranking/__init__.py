"""Ranks the candidates and rates their risk. This is the third stage."""
