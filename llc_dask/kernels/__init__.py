"""The method itself: arrays in, arrays out, with no knowledge of Dask or storage."""
