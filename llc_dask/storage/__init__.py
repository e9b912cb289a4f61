"""Everything that is written and read back: files, cached partitions, models."""
