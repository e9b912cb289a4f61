"""Storing and loading what tasks compute, as checked zarr blocks."""
