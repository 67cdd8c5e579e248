"""Small, fast summarizers that learn your style. The public Python API is `tfsumm.api`."""
