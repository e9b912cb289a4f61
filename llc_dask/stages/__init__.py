"""The stages of a job, as Dask graphs over partitions of images."""
