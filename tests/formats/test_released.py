"""Files that earlier versions wrote still mean what they meant.

The files in `released/` are frozen: never make them again with newer code. Version 0.2.0 trained
the models, with tiny codebooks, on synthetic JPEGs of coloured waves and discs: one for each
preset, and `channels.npz` for settings that the presets leave out. It then gave `scores.json` for
`images/`, and encoded them with `default.npz` into `export.zip`. `model-1.npz` is of format 1.
Version 0.3.0 wrote the models `*-3.npz` and their scores. With `llc-3.npz` it indexed all images
but `tiny.jpg` into `index.zip`, and gave `similar.json` before and after adding that one.
"""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import zarr

from llc_dask import ImageIndex, LLCClassifier, UserError
from llc_dask.formats.model_file import load_model
from tests.support import llc_dask, scores_of, stripes, table

RELEASED = Path(__file__).with_name("released")
SCORES = json.loads((RELEASED / "scores.json").read_text())  # by model, then image
CLASSES = ["ant", "bee", "cat"]


def test_a_model_of_version_1_scores_as_when_it_was_written():
    """Two channels, trained on `write_images`; the second is whitened and pools residuals."""
    model = load_model(RELEASED / "model-1.npz")
    then = [
        [1.10055, -0.92582, -1.35026],
        [-1.07654, 0.97893, -0.98768],
        [-1.29447, -1.16129, 1.03384],
    ]
    now = [scores_of(model, stripes(kind, 100)) for kind in range(3)]
    np.testing.assert_allclose(now, then, atol=1e-4)


@pytest.mark.parametrize("name", SCORES)
def test_a_model_of_version_2_or_3_scores_as_when_it_was_written(name):
    classifier, then = LLCClassifier.load(RELEASED / f"{name}.npz"), SCORES[name]
    now = classifier.decision_function([RELEASED / "images" / image for image in then])
    assert classifier.classes_.tolist() == CLASSES
    np.testing.assert_allclose(now, list(then.values()), rtol=0, atol=1e-4)


def test_the_command_gives_the_released_scores():
    printed = llc_dask("predict", RELEASED / "default.npz", RELEASED / "images", "--top", 3).stdout
    now = {
        (Path(row["path"]).name, row["predicted"]): float(row["score"]) for row in table(printed)
    }
    then = {
        (image, label): score
        for image, scores in SCORES["default"].items()
        for label, score in zip(CLASSES, scores, strict=True)
    }
    assert now == pytest.approx(then, abs=1e-4)


def assert_holds_features_of(export, model):
    """The model's own weights turn the exported features into its scores."""
    group, arrays = zarr.open_group(export, mode="r"), np.load(RELEASED / f"{model}.npz")
    names = [Path(path).name for path in group["paths"][:]]
    assert sorted(names) == sorted(SCORES[model])
    assert group["labels"].shape == (len(names),)
    scores = group["features"][:] @ arrays["weights"].T + arrays["bias"]
    np.testing.assert_allclose(scores, [SCORES[model][name] for name in names], rtol=0, atol=1e-4)


def test_a_released_export_opens_and_may_be_replaced(client, tmp_path):
    shutil.unpack_archive(RELEASED / "export.zip", tmp_path)  # unpacked, its one chunk is 16 MB
    export = tmp_path / "export.zarr"
    assert_holds_features_of(export, "default")
    cluster = {"DASK_SCHEDULER_ADDRESS": client.scheduler.address}
    llc_dask("encode", RELEASED / "fast.npz", RELEASED / "images", "--out", export, env=cluster)
    assert_holds_features_of(export, "fast")


def test_a_released_index_answers_and_updates_as_it_did(client, tmp_path):
    def assert_answers(index, then):
        for query, matches in then.items():
            now = dict(index.similar(RELEASED / "images" / query))
            assert list(now) == list(matches)
            assert now == pytest.approx(matches, abs=1e-4)

    answers, folder = json.loads((RELEASED / "similar.json").read_text()), tmp_path / "index"
    shutil.unpack_archive(RELEASED / "index.zip", folder)
    assert_answers(ImageIndex(folder), answers["as written"])
    updated = ImageIndex.build(RELEASED / "images", folder, client=client, quiet=True)
    assert_answers(updated, answers["with tiny.jpg added"])


def test_an_index_of_a_released_preset_is_still_updated_under_its_name(client, tmp_path):
    build = partial(ImageIndex.build, RELEASED / "images", tmp_path, client=client, quiet=True)
    build(model=RELEASED / "default-3.npz")
    assert len(build(preset="default")) == 4
    with pytest.raises(UserError, match="another model or preset"):
        build(preset="fast")
