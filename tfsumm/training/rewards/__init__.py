"""What the self-critic term pays for."""
