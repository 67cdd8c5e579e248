"""Prepares what a run needs outside its steps: its rows, what it inherits, a teacher, and its
styles.
"""
