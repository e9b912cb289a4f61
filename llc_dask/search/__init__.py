"""Finding similar images: short vectors, and their ranking."""
