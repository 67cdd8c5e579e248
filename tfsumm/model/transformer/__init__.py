"""Implements one encoder-decoder transformer, with LoRA and a pointer, for every pre-trained
family.
"""
