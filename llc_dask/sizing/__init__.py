"""The disk and memory that a job will need, checked before it starts."""
