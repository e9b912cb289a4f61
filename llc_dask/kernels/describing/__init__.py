"""From pixels to local descriptors."""
