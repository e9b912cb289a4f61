"""The kinds of descriptor. A new one is a subclass of `Descriptor`, and a line here."""

from .authors import AuthorsSift
from .base import Descriptor
from .colour import ColourPatches, ColourStatistics, Tints
from .given import Given
from .network import Network
from .sift import Sift, SiftGroups

DESCRIPTORS: dict[str, type[Descriptor]] = {
    "sift": Sift,
    "statistics": ColourStatistics,
    "cvpr2010": AuthorsSift,
    "groups": SiftGroups,
    "colour": ColourPatches,
    "tint": Tints,
    "network": Network,
    "given": Given,
}
