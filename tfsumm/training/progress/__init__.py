"""Follows a run's progress: validation, checkpoint selection, TensorBoard and the
closing reports.
"""
