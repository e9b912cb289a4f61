"""Image classification with Locality-constrained Linear Coding, on Dask."""

__version__ = "0.1.0"
