"""Features and codebooks as MATLAB files."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..datasets.files import ImageFile
from ..errors import UserError
from ..method.model import Embedding
from ..storage.location import Location
from ..storage.outputs import check_replaceable

MAX_BYTES = 2**31 - 2**20  # of one variable, in the format that SciPy writes
_HEADER = b"MATLAB 5.0 MAT-file, written by llc-dask"


def check_target(target: Location, values: int = 0) -> None:
    """Refuse someone else's file, and more float32 `values` than the format holds."""
    if 4 * values > MAX_BYTES:
        raise UserError("These features are over the 2 GB of a .mat file. Write them as .zarr.")
    check_replaceable(target, _HEADER)


def write_features(target: Location, features: np.ndarray, images: Sequence[ImageFile]) -> None:
    names = {"paths": [i.path for i in images], "labels": [i.label for i in images]}
    cells = {
        name: np.array([text.encode(errors="backslashreplace").decode() for text in texts], object)
        for name, texts in names.items()
    }
    _write(target, {"features": features, **cells})


def write_codebook(target: Location, embedding: Embedding) -> None:
    """Words as the columns of `B`, as in the authors' release; further channels as `B2`, `B3`…"""
    variables: dict[str, np.ndarray] = {}
    for number, encoder in enumerate(embedding.encoders, start=1):
        arrays = encoder.codebook.arrays()
        arrays["B"] = arrays.pop("words").T.astype(np.float64)
        variables |= {name + str(number) * (number > 1): array for name, array in arrays.items()}
    _write(target, variables)


def _write(target: Location, variables: Mapping[str, Any]) -> None:
    from scipy.io import savemat

    check_target(target)
    file = io.BytesIO()
    savemat(file, variables, oned_as="column")
    file.seek(0)
    file.write(_HEADER.ljust(116))  # the format's free text
    target.write_bytes(file.getbuffer())
