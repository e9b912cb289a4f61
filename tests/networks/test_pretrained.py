"""The two real models, beside timm's own features. They are downloaded: 135 MB."""

import importlib
import json
import os

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from llc_dask.method.descriptors.network import DINO, RESNET
from llc_dask.networks.graphs import graph_of
from llc_dask.overrides import resolve
from tests.support import llc_dask, read_report

pytestmark = pytest.mark.slow


@pytest.fixture
def timm(tmp_path_factory, monkeypatch):
    """Conversions are made anew in each run of the tests, but the hub's cache stays in use."""
    timm = (importlib.import_module if os.environ.get("CI") else pytest.importorskip)("timm")
    monkeypatch.setenv("HF_HOME", importlib.import_module("huggingface_hub.constants").HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "home"))
    return timm


def photographs():
    whole = load_sample_images().images
    return [*whole, *(image[100:400, 200:400] for image in whole)]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def least_cosine(descriptor, model):
    """Between ours and timm's, of an image's patches on average, and of its summary."""
    import torch

    cosines, config = [], model.eval().pretrained_cfg
    for image in photographs():
        square = Image.fromarray(image).resize((descriptor.side,) * 2, Image.Resampling.BICUBIC)
        values = (np.asarray(square) / 255 - config["mean"]) / config["std"]
        batch = torch.tensor(values.transpose(2, 0, 1)[None], dtype=torch.float32)
        with torch.inference_mode():
            _, maps = model.forward_intermediates(batch, list(descriptor.layers), norm=True)
            summary = model.forward_head(model.forward_features(batch), pre_logits=True)[0].numpy()
        patches = unit(np.hstack([unit(one[0].flatten(1).T.numpy()) for one in maps]))
        ours = descriptor.describe(image)
        cosines += [
            (descriptor.appearance(ours.values) * patches).sum(axis=1).mean(),
            ours.summary @ unit(summary),
        ]
    return min(cosines)


@pytest.mark.parametrize(
    ("preset", "name", "bits", "least"),
    [("resnet", RESNET, "auto", 0.999), ("dino", DINO, 32, 0.999), ("dino", DINO, "auto", 0.97)],
)
def test_the_features_are_timms_own(timm, preset, name, bits, least):
    (descriptor,) = resolve(preset, {"channels": "network", "descriptor.bits": bits}).networks
    size = {"img_size": 224} if name == DINO else {}
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, **size)
    assert least_cosine(descriptor, model) > least
    assert os.path.dirname(timm.__file__).encode() not in graph_of(descriptor.digest)


def test_a_folders_model_gets_pixels_on_its_own_scale(timm, tmp_path):
    from safetensors.torch import save_file

    scale = {"mean": [0.5] * 3, "std": [0.5] * 3}
    model = timm.create_model("test_convnext", pretrained_cfg_overlay=scale)
    config = {"architecture": "test_convnext", "pretrained_cfg": model.pretrained_cfg}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    changes = {"descriptor": {"kind": "network", "network": tmp_path, "side": 96}}
    assert least_cosine(resolve("llc", changes).networks[0], model) > 0.999


def test_the_presets_learn_digits(timm, tmp_path):
    llc_dask("fetch", "digits", images := tmp_path / "digits")
    for folder in images.iterdir():
        for file in sorted(folder.glob("*.png"))[8:]:
            file.unlink()
    for preset in ("resnet", "dino"):
        llc_dask("run", images, "--out", tmp_path / "out", "--preset", preset)
        assert read_report(tmp_path / "out")["accuracy"] >= 0.8


def test_a_download_is_announced_with_its_size_and_licence(timm, images, tmp_path):
    env = {"HF_HOME": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path)}
    flags = ["--preset=resnet", "--set=channels=network", "--set=descriptor.side=64"]
    told = llc_dask("run", images, "--out", tmp_path / "out", *flags, env=env).stderr
    assert f"Downloading {RESNET} from Hugging Face: 46.8 MB, licence apache-2.0" in told


def test_offline_the_error_gives_the_command(timm, images, tmp_path):
    env = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    done = llc_dask("run", images, "--out", tmp_path / "out", "--preset=dino", env=env, expect=2)
    assert f"hf download {DINO} --local-dir FOLDER" in done.stderr
