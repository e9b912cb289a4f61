"""The ways of pooling. A new one is a subclass of `Pooling`, and a line here."""

from .base import Pooling
from .codes import MaxPooling, MeanPooling, NoPooling
from .residuals import ResidualPooling

POOLINGS: dict[str, type[Pooling]] = {
    "max": MaxPooling,
    "mean": MeanPooling,
    "residual": ResidualPooling,
    "none": NoPooling,
}
