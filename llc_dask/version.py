"""Apart from `__init__`, so that modules can know it without importing all the others."""

__version__ = "0.4.0"
