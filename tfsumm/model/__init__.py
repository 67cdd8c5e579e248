"""The networks, and the seam through which the rest of the package uses them."""
