"""Codebooks from elsewhere: MATLAB's `.mat`, NumPy's `.npy`, or one of our models."""

import io
import os
from dataclasses import replace

import numpy as np

from ..errors import UserError
from ..method.codebook import Codebook
from ..method.settings import MAX_FEATURES, Channel, Settings
from ..options import flatten
from ..storage.location import Location
from .model_file import load_model

MAX_CODEBOOK_BYTES = 2**28
# Sampling more densely or at other scales leaves the space of the words as it is.
_DEFINES_THE_SPACE: dict = {"descriptor": {"kind", "root", "position", "ignore"}, "whitening": True}
# In a true codebook the ratio of `_layout_evidence` is far from 1; in a made-up one it is near.
_CLEAR_EVIDENCE = 1.15


def load_codebooks(
    given: np.ndarray | str | os.PathLike[str], settings: Settings
) -> list[Codebook]:
    """One codebook for each channel, refused unless it fits that channel's descriptor."""
    path = "The array of words" if isinstance(given, np.ndarray) else os.fspath(given)
    location, channels = Location.of(path), list(settings.channels.values())
    if isinstance(given, np.ndarray) or location.name.lower().endswith((".mat", ".npy")):
        if len(channels) > 1:
            raise UserError(
                f"{path} is one codebook, but these settings have {len(channels)} channels. "
                "For the paper's pipeline alone, add --preset llc. Or give a model trained with "
                "these settings."
            )
        matrix = given if isinstance(given, np.ndarray) else _read_matrix(location)
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiu" or not np.isfinite(matrix).all():
            raise UserError(f"{path} is not a matrix of finite numbers.")
        codebooks = [Codebook(_fitting_words(matrix, channels[0], path))]
    else:
        codebooks = _from_model(location, channels)
    codebooks = [_with_statistics(*pair, path) for pair in zip(codebooks, channels, strict=True)]
    for codebook, channel in zip(codebooks, channels, strict=True):
        if channel.feature_count(len(codebook.words)) > MAX_FEATURES:
            raise UserError(
                f"{path} has too many words for these pooling.levels. Use fewer levels."
            )
    return codebooks


def _with_statistics(codebook: Codebook, channel: Channel, path: str) -> Codebook:
    """The codebook with just those statistics of its words that the channel needs."""
    needed = {name for pool, _ in channel.pools for name in pool.learned_shapes(1, 1)}
    if needed - codebook.statistics.keys():
        raise UserError(
            f"{path} holds nothing of how patches spread about its words, which moments need. "
            "Use --preset llc, or --set moments.first=0 --set moments.second=0."
        )
    kept = {name: array for name, array in codebook.statistics.items() if name in needed}
    return replace(codebook, statistics=kept)


def _from_model(location: Location, channels: list[Channel]) -> list[Codebook]:
    encoders = load_model(location).embedding.encoders
    if len(encoders) != len(channels):
        raise UserError(
            f"{location} has {len(encoders)} channels, and these settings have {len(channels)}. "
            "Use the --preset that it was trained with."
        )
    for encoder, channel in zip(encoders, channels, strict=True):
        theirs, ours = (
            flatten(one.model_dump(include=_DEFINES_THE_SPACE))
            for one in (encoder.settings, channel)
        )
        digests = {getattr(one.descriptor, "digest", "") for one in (encoder.settings, channel)}
        if len(digests) > 1:
            raise UserError(
                f"The codebook in {location} is for another network, or for another conversion of "
                "it. Use the --preset and the network's settings that it was trained with."
            )
        if theirs != ours:
            changes = " ".join(
                f"--set {k}={str(v).lower()}" for k, v in theirs.items() if v != ours[k]
            )
            remedy = "--preset cvpr2010" if "=cvpr2010" in changes else changes
            raise UserError(f"The codebook in {location} is for another descriptor. Use {remedy}.")
    return [encoder.codebook for encoder in encoders]


def _read_matrix(location: Location) -> np.ndarray:
    if (info := location.info()) is None:
        raise UserError(f"There is no codebook at {location}.")
    if info.size > MAX_CODEBOOK_BYTES:
        raise UserError(f"{location} is over the limit of 256 MB for a codebook.")
    try:
        file = io.BytesIO(location.read_bytes())
        if location.name.lower().endswith(".npy"):
            matrix = np.load(file, allow_pickle=False)
        else:
            from scipy.io import loadmat, whosmat

            shapes = {name: shape for name, shape, _ in whosmat(file) if min(shape, default=0) > 1}
            if "B" not in shapes and len(shapes) != 1:
                raise ValueError(f"it holds {len(shapes)} matrices, and none is named B")
            name = "B" if "B" in shapes else next(iter(shapes))
            if 8 * np.prod(shapes[name], dtype=float) > MAX_CODEBOOK_BYTES:
                raise ValueError("it unpacks to over 256 MB")
            matrix = loadmat(file, variable_names=[name])[name]
    except NotImplementedError:
        raise UserError(f"{location} is a MATLAB 7.3 file. Save it again with -v7.") from None
    except Exception as error:  # the readers raise many types on damaged files
        raise UserError(f"Cannot read a codebook from {location}: {error}.") from None
    return matrix


def _fitting_words(matrix: np.ndarray, channel: Channel, path: str) -> np.ndarray:
    dimension, kind = channel.descriptor.dimension, channel.descriptor.kind
    if channel.descriptor.position:
        raise UserError(f"The words in {path} have no position. Use --set descriptor.position=0.")
    if channel.whitening.enabled:
        raise UserError(
            f"{path} holds no whitening for its words. "
            "Give the model that they come from, or --set whitening.enabled=false."
        )
    if dimension not in matrix.shape or min(matrix.shape) < 2:
        raise UserError(
            f"{path} is {matrix.shape[0]} × {matrix.shape[1]}, but the descriptor has {dimension} "
            f"values. Give a codebook of {dimension}-value words, or leave --codebook out."
        )
    # A square matrix is read as its language lays words out: MATLAB in columns, NumPy in rows.
    in_columns = matrix.shape[1] != dimension or (
        len(matrix) == dimension and path.lower().endswith(".mat")
    )
    words = np.ascontiguousarray(matrix.T if in_columns else matrix, np.float32)
    if not 0.05 < (length := float(np.median(np.linalg.norm(words, axis=1)))) < 2:
        raise UserError(
            f"The words in {path} have length {length:.3g}, but descriptors have length 1. "
            "Divide them by their scale, such as 255 or 512."
        )
    if kind in ("sift", "cvpr2010"):
        evidence = _layout_evidence(words)
        if kind == "sift" and evidence < 1 / _CLEAR_EVIDENCE:
            raise UserError(
                f"{path} fits the descriptor of the authors' release, not this one: its bins run "
                "down the columns. Use --preset cvpr2010."
            )
        if kind == "cvpr2010" and evidence > _CLEAR_EVIDENCE:
            raise UserError(
                f"{path} fits our own SIFT, not that of cvpr2010: its bins run along "
                "the rows. Use --preset llc."
            )
    return words


def _layout_evidence(words: np.ndarray) -> float:
    """Above 1 if the words list their bins row by row, and below 1 if column by column.

    A bare matrix does not say which descriptor it was made for, but edges do: they run at right
    angles to their gradient. So the strength of a horizontal gradient changes more from column to
    column than from row to row, and that of a vertical one the other way round.
    """
    bins = words.reshape(-1, 4, 4, 8)
    horizontal, vertical = bins[..., 0::4], bins[..., 2::4]

    def change(plane: np.ndarray, axis: int) -> float:
        return float(np.square(np.diff(plane, axis=axis)).sum()) + 1e-9

    across = change(horizontal, 2) + change(vertical, 1)
    return across / (change(horizontal, 1) + change(vertical, 2))
