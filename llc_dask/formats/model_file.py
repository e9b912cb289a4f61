"""`model.npz`: arrays and JSON, never pickle. docs/formats.md gives the layout."""

import io
import json
import os
import zipfile
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter

from ..errors import UserError, first_line
from ..method.codebook import Codebook
from ..method.model import Embedding, Model
from ..method.settings import Settings
from ..networks.graphs import hold
from ..storage.location import Location
from ..svm.calibration import Softmax
from ..svm.head import NOVELTY_PREFIX, Head, Link
from ..svm.novelty import Novelty
from ..svm.sigmoids import Sigmoids
from ..version import __version__

FORMAT, VERSION = "llc-dask model", 4
MAX_MODEL_BYTES = 4 * 2**30
_MAX_EXPANSION = 100  # we write it uncompressed; this leaves room for a user's re-zipping
_NETWORK = "network_"
_TYPES = {
    f"{NOVELTY_PREFIX}signs": "int8",
    f"{NOVELTY_PREFIX}examples": "int8",
    f"{NOVELTY_PREFIX}classes": "int32",
    "lists": "int32",
}
_RANGES = TypeAdapter(dict[str, tuple[FiniteFloat, FiniteFloat]])
_TEMPERATURE: TypeAdapter = TypeAdapter(Annotated[FiniteFloat, Field(gt=0)] | None)


def model_bytes(model: Model, *, labels: Sequence[float] | None = None) -> bytes:
    """`labels` are the numbers or booleans that the classes' names stand for, if they do."""
    embedding, head = model.embedding, model.head
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "id": model.id,
        "date": model.date,
        "classes": head.classes if head else [],
        "settings": model.settings.model_dump(mode="json", exclude={"cache"}),
        "ranges": dict(embedding.ranges),
        "temperature": head.link.temperature if head and isinstance(head.link, Softmax) else None,
    }
    if labels is not None:
        header["labels"] = labels
    arrays = model.arrays()
    for number, graph in enumerate(model.settings.graphs.values()):
        arrays[f"{_NETWORK}{number}"] = np.frombuffer(graph, np.uint8)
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
        return parse_model(content, location)
    except UserError:
        raise
    except Exception as error:  # zipfile, NumPy and pydantic each have their own
        cause = first_line(error)
        raise UserError(f"{location} is damaged, or not an llc-dask model ({cause}).") from None


def parse_model(content: bytes, location: Location) -> tuple[Model, list]:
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
    graphs = [arrays.pop(name).tobytes() for name in [*arrays] if name.startswith(_NETWORK)]
    for name, array in arrays.items():
        wanted = _TYPES.get(name.rstrip("_0123456789"), "float32")
        if array.dtype != wanted or not np.isfinite(array).all():
            raise ValueError(f"{name} is not all finite {wanted}")
    names = [name for name in arrays if name.startswith(NOVELTY_PREFIX)]
    novelty = Novelty.from_arrays(
        {name.removeprefix(NOVELTY_PREFIX): arrays.pop(name) for name in names}
    )

    settings = Settings.model_validate(_upgraded(header))
    by_channel: list[dict[str, np.ndarray]] = [{} for _ in settings.channels]
    for key, array in arrays.items():
        name, _, number = key.rpartition("_")
        if name and name not in ("mean", "gain"):
            by_channel[int(number)][name] = array
    codebooks = list(map(Codebook.from_arrays, by_channel))
    ranges = _RANGES.validate_python(header.get("ranges", {}))
    embedding = Embedding.of(settings, codebooks, ranges).with_scaling(arrays)
    classes = tuple(map(str, header["classes"]))
    link: Link = Softmax(_TEMPERATURE.validate_python(header.get("temperature")))
    if "thresholds" in arrays:
        link = Sigmoids(arrays["slopes"], arrays["thresholds"])
    head = Head(classes, arrays["weights"], arrays["bias"], link, novelty) if classes else None
    model = Model(embedding, head, str(header.get("date", "")), str(header.get("id", "")))
    if not _shapes_agree(model):
        raise ValueError("its arrays do not fit together")
    labels = list(header.get("labels", classes))
    if len(labels) != len(classes):
        raise ValueError("its labels do not match its classes")
    if set(map(hold, graphs)) != {network.digest for network in settings.networks}:
        raise ValueError("its networks are not those that its settings name")
    for network in settings.networks:
        network.runner  # noqa: B018  # a graph that cannot be run is refused now
    return model, labels


def _upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """The settings, with those that an earlier format had no need to state."""
    for channel in header["settings"]["channels"].values():
        if header["version"] < 3:
            channel["pooling"]["bits"] = 32
        if header["version"] < 4:
            channel["coding"]["search"] = "exhaustive"
    return header["settings"]


def _shapes_agree(model: Model) -> bool:
    """The compiled kernels check no bounds, so a file must not be able to mislead them."""
    embedding, head = model.embedding, model.head
    for encoder, normaliser in zip(embedding.encoders, embedding.normalisers, strict=True):
        learned = (encoder.dimension * encoder.settings.pooling.standardise,)
        if not encoder.codebook.fits(encoder.settings):
            return False
        if not normaliser.mean.shape == normaliser.gain.shape == learned:
            return False
    if head is None:
        return True
    by_class = [head.bias, *(head.link if isinstance(head.link, Sigmoids) else ())]
    shape = 1 if head.is_multilabel else len(head.classes), embedding.dimension
    return (
        head.weights.shape == (len(head.classes), embedding.dimension)
        and all(array.shape == (len(head.classes),) for array in by_class)
        and (not head.novelty or head.novelty.fits(*shape, len(embedding.encoders)))
    )
