"""Measurements of speed, memory and scale. Run them as `python -m benchmarks.NAME`."""
