"""`model.npz`: arrays and JSON, never pickle. docs/formats.md gives the layout."""

import io
import json
import os
import zipfile
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import FiniteFloat, TypeAdapter

from .. import __version__
from ..errors import UserError
from ..kernels.whitening import Projection
from ..method.encoder import ChannelEncoder, Codebook
from ..method.model import Classifier, Model
from ..method.normaliser import Normaliser
from ..method.settings import Channel, Settings
from ..storage.location import Location

FORMAT, VERSION = "llc-dask model", 3
MAX_MODEL_BYTES = 4 * 2**30
_MAX_EXPANSION = 100  # we write it uncompressed; this leaves room for a user's re-zipping
_RANGES = TypeAdapter(dict[str, tuple[FiniteFloat, FiniteFloat]])


def model_bytes(model: Model, *, labels: Sequence[float] | None = None) -> bytes:
    """`labels` are the numbers or booleans that the classes' names stand for, if they do."""
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "classes": model.classes,
        "settings": model.settings.model_dump(mode="json", exclude={"cache"}),
        "ranges": dict(model.ranges),
    }
    if labels is not None:
        header["labels"] = labels
    arrays = classifier_arrays(model.classifier)
    for number, encoder in enumerate(model.encoders):
        arrays |= codebook_arrays(encoder.codebook, f"_{number}")
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, header=np.array(json.dumps(header)), **arrays)
    return file.getvalue()


def load_model(path: str | os.PathLike[str] | Location) -> Model:
    """Read a model file, or the one in a run's folder."""
    return load_model_and_labels(path)[0]


def load_model_and_labels(path: str | os.PathLike[str] | Location) -> tuple[Model, list]:
    """The model, and its classes with the type that they were trained with."""
    location = Location.of(path)
    if (info := location.info()) is None:
        if (info := (location / "model.npz").info()) is None:
            raise UserError(f"There is no model at {location}.")
        location /= "model.npz"
    if info.size > MAX_MODEL_BYTES:
        raise UserError(f"{location} is over the limit of 4 GB for a model.")
    try:
        content = location.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {location}: {error.strerror}.") from None
    try:
        return _parse(content, location)
    except UserError:
        raise
    except Exception as error:  # zipfile, NumPy and pydantic each have their own
        cause = str(error).partition("\n")[0]
        raise UserError(f"{location} is damaged, or not an llc-dask model ({cause}).") from None


def codebook_arrays(codebook: Codebook, suffix: str = "") -> dict[str, np.ndarray]:
    arrays = {"words": codebook.words}
    if codebook.projection:
        arrays |= {"centre": codebook.projection.mean, "axes": codebook.projection.axes}
    return {name + suffix: array for name, array in arrays.items()}


def codebook_from(arrays: Mapping[str, np.ndarray], suffix: str = "") -> Codebook:
    words = arrays[f"words{suffix}"].copy()  # numba would compile anew for a read-only array
    if f"axes{suffix}" not in arrays:
        return Codebook(words)
    projection = Projection(arrays[f"centre{suffix}"], arrays[f"axes{suffix}"])
    return Codebook(words, projection)


def classifier_arrays(classifier: Classifier) -> dict[str, np.ndarray]:
    arrays = {"weights": classifier.weights, "bias": classifier.bias}
    for number, normaliser in enumerate(classifier.normalisers):
        arrays |= {f"mean_{number}": normaliser.mean, f"gain_{number}": normaliser.gain}
    return arrays


def classifier_from(arrays: Mapping[str, np.ndarray], settings: Settings) -> Classifier:
    normalisers = tuple(
        Normaliser(channel.pooling.sqrt, length, arrays[f"mean_{n}"], arrays[f"gain_{n}"])
        for n, (channel, length) in enumerate(
            zip(settings.channels.values(), settings.channel_lengths, strict=True)
        )
    )
    return Classifier(normalisers, arrays["weights"], arrays["bias"])


def _parse(content: bytes, location: Location) -> tuple[Model, list]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
    if unpacked > min(_MAX_EXPANSION * len(content), MAX_MODEL_BYTES):
        raise ValueError("it unpacks to an implausible size")
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        header = json.loads(str(file["header"])) if "header" in file else {}
        if header.get("format") != FORMAT:
            raise UserError(f"{location} is not an llc-dask model.")
        if header["version"] > VERSION:
            raise UserError(
                f"{location} has format version {header['version']}, and this llc-dask reads up "
                f"to {VERSION}. Upgrade llc-dask to use this newer model."
            )
        arrays = {name: file[name] for name in file if name != "header"}
    for name, array in arrays.items():
        if array.dtype != np.float32 or not np.isfinite(array).all():
            raise ValueError(f"{name} is not all finite float32")

    settings = Settings.model_validate(header["settings"])
    encoders = tuple(
        ChannelEncoder(channel, codebook_from(arrays, f"_{number}"))
        for number, channel in enumerate(settings.channels.values())
    )
    classes = tuple(map(str, header["classes"]))
    ranges = _RANGES.validate_python(header.get("ranges", {}))
    model = Model(classes, settings, encoders, classifier_from(arrays, settings), ranges)
    if not _shapes_agree(model):
        raise ValueError("its arrays do not fit together")
    labels = list(header.get("labels", classes))
    if len(labels) != len(classes):
        raise ValueError("its labels do not match its classes")
    return model, labels


def _shapes_agree(model: Model) -> bool:
    """The compiled kernels check no bounds, so a file must not be able to mislead them."""
    classifier, count = model.classifier, len(model.classes)
    return (
        classifier.weights.shape == (count, sum(encoder.dimension for encoder in model.encoders))
        and classifier.bias.shape == (count,)
        and all(
            _codebook_fits(encoder.codebook, encoder.settings)
            and normaliser.mean.shape == normaliser.gain.shape
            and normaliser.mean.shape == (encoder.dimension * encoder.settings.pooling.standardise,)
            for encoder, normaliser in zip(model.encoders, classifier.normalisers, strict=True)
        )
    )


def _codebook_fits(codebook: Codebook, channel: Channel) -> bool:
    (count, width), projection = codebook.words.shape, codebook.projection
    dimension = channel.descriptor.dimension
    shapes = projection and (projection.mean.shape, projection.axes.shape)
    wanted = (dimension,), (dimension, channel.whitening.components or dimension)
    fits = shapes == (wanted if channel.whitening.enabled else None)
    return fits and count > 0 and width == channel.word_width
