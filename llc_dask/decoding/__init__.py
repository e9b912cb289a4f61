"""From a file's bytes to pixels: formats, depth, colour and regions."""
