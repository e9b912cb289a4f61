"""What tasks store and read back: partitions, descriptors, features and scores."""
