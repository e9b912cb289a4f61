"""What each command does, from checked options to written results."""

TASK_MODULES = ["llc_dask.pipeline"]  # what local workers import while the client starts
