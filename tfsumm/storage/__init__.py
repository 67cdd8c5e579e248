"""What is on disk: run folders, checkpoints, exports, and opening a model from them."""
