"""The ways of coding. A new one is a subclass of `Coding`, and a line here."""

from .base import Coding
from .llc import ExactLlc, Llc
from .sparse import SparseCoding
from .vq import HardAssignment

CODINGS: dict[str, type[Coding]] = {
    "llc": Llc,
    "llc-exact": ExactLlc,
    "vq": HardAssignment,
    "sparse": SparseCoding,
}
