"""A job's images, descriptors and features, by partition. What the cache lacks is recomputed."""
