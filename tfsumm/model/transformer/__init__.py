"""One encoder-decoder transformer, with adapters and a pointer, for every pre-trained family."""
