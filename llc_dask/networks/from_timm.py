"""A timm model as an ONNX graph. This is the only use of PyTorch, and of the hub."""

import logging
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..errors import UserError, first_line
from ..progress import in_units
from .graphs import parts_of
from .libraries import library
from .runner import Input

_WEIGHTS = "model.safetensors"
_say = logging.getLogger(__name__).warning  # to stderr, unless the user's program logs elsewhere


def export(name: str, layers: Sequence[int | str], how: Input) -> Any:
    """The graph of a folder's or a hub name's model. It gives the `layers`, then the summary."""
    if not all(isinstance(layer, int) for layer in layers):
        raise ValueError("a timm model's descriptor.layers are numbers")
    torch, _, _ = (library(one, "network") for one in ("torch", "timm", "onnxscript"))
    model = _pretrained(name, how.side)
    _say(f"Converting {name} to ONNX, at {how.side} px. This is done once.")
    mean, deviation, its_mean, its_deviation = (
        torch.tensor(values).reshape(-1, 1, 1)
        for values in (*how[1:], model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    )

    class Layers(torch.nn.Module):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, image: Any) -> tuple:
            # Whatever the settings' scale of pixels, the model gets the one that it was trained on.
            image = (image * deviation + mean - its_mean) / its_deviation
            last, maps = model.forward_intermediates(image, indices=list(layers), norm=True)
            return *maps, model.forward_head(last, pre_logits=True)

    module, example = Layers().eval(), torch.zeros(1, 3, how.side, how.side)
    module(example)  # a mistake is told more plainly here than by the exporter
    with _quietly(), tempfile.TemporaryDirectory(prefix="llc-dask-") as folder:
        torch.onnx.export(module, (example,), f"{folder}/graph.onnx", dynamo=True, verbose=False)
        graph = library("onnx").load(f"{folder}/graph.onnx")
    for part in parts_of(graph):  # the exporter's notes hold this machine's paths
        if hasattr(part, "metadata_props"):
            part.ClearField("metadata_props")
    return graph


def _pretrained(name: str, side: int) -> Any:
    timm = library("timm", "network")
    if timm.is_model(name) and not os.path.isdir(name):
        name = timm.models.get_pretrained_cfg(name).hf_hub_id or name
    source = f"local-dir:{name}" if os.path.isdir(name) else f"hf-hub:{_announced(name)}"
    config = timm.create_model(source).pretrained_cfg
    size = {"img_size": side} if config.get("fixed_input_size") else {}
    return timm.create_model(source, pretrained=True, **size)


def _announced(name: str) -> str:
    """Tell what timm is about to download, if the hub's cache on this machine lacks it."""
    hub = library("huggingface_hub", "network")
    try:
        if not isinstance(hub.try_to_load_from_cache(name, _WEIGHTS), str):
            size = hub.hf_hub_download(name, _WEIGHTS, dry_run=True).file_size
            licence = hub.ModelCard.load(name).data.license or "not stated"
            _say(f"Downloading {name} from Hugging Face: {in_units(size)}, licence {licence}.")
    except Exception as error:  # the hub's client has many types
        cause = first_line(error).rstrip(".").partition(". ")[0]
        raise UserError(
            f"{name} is no file or folder, and cannot be had from Hugging Face "
            f"({cause}). If this machine is offline, run `hf download {name} "
            "--local-dir FOLDER` on another, and add --set descriptor.network=FOLDER."
        ) from None
    return name


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own workings, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
