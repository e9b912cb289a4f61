"""The files that users keep: models, codebooks and exported features."""
