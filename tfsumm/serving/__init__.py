"""Writes SavedModels, serves them, and calls the server."""
