"""What each command does, from checked options to written results."""

# What local workers import while the client starts.
TASK_MODULES = ["llc_dask.pipeline", "llc_dask.report.illustrate"]
