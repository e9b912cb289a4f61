"""A partition's descriptors as one block: each array holds all its images, one after another.

Where SIFT's patches are no further apart than its bins, each bin's histogram is part of sixteen
descriptors. The block then holds the `histograms`, in a third of the bytes, and reading assembles
the very same descriptors from them. Otherwise it holds `descriptors` (n, d) and their `positions`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..cache.blocks import Payload
from ..kernels.sift import BYTE_SCALE
from ..method.describing import Descriptors, assemble_sift, describe, sift_histograms
from ..method.settings import Descriptor


def pack_image(pixels: np.ndarray, descriptor: Descriptor) -> Payload:
    facts: dict[str, Any] = {"size": pixels.shape[:2]}
    if _shares_histograms(descriptor):
        histograms, facts["tonal_range"] = sift_histograms(pixels, descriptor)
        return Payload(facts, dict(zip(_histogram_names(descriptor), histograms, strict=True)))
    described = describe(pixels, descriptor)
    return Payload(facts, {"descriptors": described.values, "positions": described.centres})


def pack_partition(images: Iterable[Payload]) -> Payload:
    """Join images' arrays by name. Each one's facts gain the `spans` of its rows in them."""
    records, parts, ends = [], defaultdict(list), Counter[str]()
    for image in images:
        spans = {name: (ends[name], ends[name] + len(a)) for name, a in image.arrays.items()}
        records.append(image.facts | {"spans": spans})
        for name, array in image.arrays.items():
            parts[name].append(array)
            ends[name] += len(array)
    arrays = {name: np.concatenate(pieces) for name, pieces in parts.items()}
    return Payload({"images": records, "scale": BYTE_SCALE}, arrays)


def unpack_image(partition: Payload, position: int, descriptor: Descriptor) -> Descriptors:
    record = partition.facts["images"][position]
    arrays = {name: partition.arrays[name][slice(*span)] for name, span in record["spans"].items()}
    size = tuple(record["size"])
    if _shares_histograms(descriptor):
        histograms = [arrays[name] for name in _histogram_names(descriptor)]
        return assemble_sift(histograms, record["tonal_range"], size, descriptor)
    return Descriptors(arrays["descriptors"], partition.facts["scale"], arrays["positions"], size)


def _shares_histograms(descriptor: Descriptor) -> bool:
    """With any other step, the lattice has several points for each patch, and is the larger."""
    return descriptor.kind == "sift" and not any(size % descriptor.step for size in descriptor.bins)


def _histogram_names(descriptor: Descriptor) -> list[str]:
    return [f"histograms_{bin_px}" for bin_px in descriptor.bins]
