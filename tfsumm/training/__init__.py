"""Trains a model: the objective, the phases of a run, and their progress."""
