"""The objective, its phases, and the run folder that records them."""
