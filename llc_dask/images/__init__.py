"""The way in: finding, decoding and splitting images."""
