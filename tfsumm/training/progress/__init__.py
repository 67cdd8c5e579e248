"""How a run is going: validation, selection, TensorBoard and its reports."""
