"""Holds hand-written gradients, which make training faster and smaller.

A reader can skip this folder.

Tests hold each of them to automatic differentiation through the plain layers.
"""
