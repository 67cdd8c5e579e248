"""T5 (Raffel et al. 2020), frozen, with low-rank factors and a pointer that learn."""
