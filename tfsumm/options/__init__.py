"""Declares every option with its default and help, and parses command lines and flagfiles."""
