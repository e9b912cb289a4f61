"""What a run found: metrics, intervals and comparisons."""
