"""From codes to one vector for each image."""
