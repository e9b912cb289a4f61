"""`python -m llc_dask`."""

from .cli import main

main()
