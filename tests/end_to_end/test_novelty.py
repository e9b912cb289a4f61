"""Images of no known class, and models of one class, through whole jobs."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import llc_dask
from llc_dask import LLCClassifier, UserError
from llc_dask.formats.model_file import load_model
from llc_dask.method.patch_errors import CELLS, error_map, strange_places
from llc_dask.report.summary import summary
from tests.support import (
    SMALL_DEFAULT_JOB,
    SMALL_JOB,
    command,
    read_report,
    stripes,
    table,
    write_images,
)

OLD_MODEL = Path(__file__).parents[1] / "formats/released/default.npz"
Y, X = np.indices((96, 96))
CHECKS = (255 * ((X // 6 + Y // 6) % 2)).astype(np.uint8)


def part(seed, flaw=None):
    """Stripes, perhaps with a small patch of checks at that place."""
    pixels = stripes(0, seed, (96, 96))
    if flaw:
        pixels[flaw[1] - 8 : flaw[1] + 8, flaw[0] - 8 : flaw[0] + 8] = CHECKS[:16, :16]
    return pixels


def saved(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


@pytest.fixture(scope="module")
def classes(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    images = write_images(folder / "images", ("ant", "novel"), each=30)
    llc_dask.run(images, folder / "out", client=client, quiet=True, **SMALL_DEFAULT_JOB)
    saved(folder / "new/checks.png", CHECKS[:48, :56])
    saved(folder / "new/known.png", stripes(1, 77))
    return folder


@pytest.fixture(scope="module")
def factory(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("factory")
    for seed in range(30):
        saved(folder / f"parts/train/good/{seed}.png", part(seed))
    for seed in range(30, 40):
        saved(folder / f"parts/test/good/{seed}.png", part(seed))
        saved(folder / f"parts/test/flawed/{seed}.png", part(seed + 10, (seed * 2, 30)))
    (folder / "out").mkdir()
    for images in (write_images(folder / "earlier", each=4), folder / "parts"):
        result = llc_dask.run(images, folder / "out", client=client, quiet=True, **SMALL_JOB)
    return folder, result


def test_a_stranger_gets_no_class_and_a_folder_of_its_own(classes, tmp_path):
    stranger, known = table(
        command("predict", classes / "out", classes / "new", "--sort-into", tmp_path)
    )
    assert (stranger["predicted"], stranger["error"], known["predicted"]) == ("", "", "novel")
    assert float(stranger["probability"]) < 0.55 and float(stranger["novelty"]) > 0.999
    assert list(known)[-1] == "novelty"
    assert {*map(str, (path.relative_to(tmp_path) for path in tmp_path.glob("*/*")))} == {
        "novel/known.png",
        "novel-2/checks.png",
    }


def test_the_report_says_what_each_cut_costs(classes):
    tested = {row["path"]: row for row in table((classes / "out/predictions.csv").read_text())}
    for cut in read_report(classes / "out")["refusals"]:
        printed = command(
            "predict", classes / "out", classes / "images", "--max-novelty", cut["max_novelty"]
        )
        rows = [row for row in table(printed) if row["path"] in tested]
        assert sum(not row["predicted"] for row in rows) == cut["known_refused"]
    for row in rows:
        assert float(row["novelty"]) == pytest.approx(
            float(tested[row["path"]]["novelty"]), abs=1e-3
        )
    rows = table(command("predict", classes / "out", classes / "new", "--max-novelty", 1))
    assert all(row["predicted"] for row in rows)


def test_the_estimator_answers_as_the_command_does(classes):
    loaded, new = LLCClassifier.load(classes / "out"), sorted((classes / "new").iterdir())
    rows = table(command("predict", classes / "out", *new))
    assert loaded.predict(new).tolist() == [row["predicted"] for row in rows]
    for key, values in (
        ("novelty", loaded.novelty(new)),
        ("probability", loaded.predict_proba(new).max(axis=1)),
    ):
        np.testing.assert_allclose(values, [float(row[key]) for row in rows], atol=1e-3)
    assert all(loaded.set_params(max_novelty=1).predict(new))


def test_an_earlier_model_has_no_novelty(classes):
    rows = table(command("predict", OLD_MODEL, classes / "new"))
    assert all(row["predicted"] and not row["novelty"] for row in rows)
    with pytest.raises(UserError, match="gives no novelty"):
        command("predict", OLD_MODEL, classes / "new", "--max-novelty", 0.9)


def test_one_class_is_scored_by_how_it_tells_the_others(factory, show):
    folder, result = factory
    report, rows = read_report(folder / "out"), table((folder / "out/predictions.csv").read_text())
    is_flawed, novelty = [r["label"] == "flawed" for r in rows], [float(r["novelty"]) for r in rows]
    assert report["roc_auc"] == pytest.approx(roc_auc_score(is_flawed, novelty)) == result.score
    assert report["roc_auc"] > 0.95 and report["classes"] == ["good"] and len(rows) == 20
    assert report["refusals"][0]["known_refused"] == 0 and not report["warnings"]
    assert "Area under ROC:" in summary(result)
    assert not (folder / "out/confusion.png").exists()  # that of the earlier run would mislead
    assert show(folder / "out/report.html").locator("#strangest b").first.inner_text() == "flawed"

    again = table(command("predict", folder / "out", folder / "parts/test"))
    np.testing.assert_allclose([float(row["novelty"]) for row in again], novelty, atol=1e-3)
    assert {row["probability"] for row in again} == {""}


def test_explain_shows_where_the_flaw_is(factory, tmp_path):
    model = load_model(factory[0] / "out")
    for flaw in ((24, 60), (72, 30)):
        errors = strange_places(model.embedding, part(99, flaw))
        place = (np.array(divmod(errors.argmax(), CELLS))[::-1] + 0.5) * 96 / CELLS
        assert np.abs(place - flaw).max() <= 8
    image, out = saved(tmp_path / "part.png", part(99, flaw)), tmp_path / "where.png"
    assert command("explain", factory[0] / "out", image, "--out", out).startswith("Novelty 0.9")
    assert "red is novel" in command(
        "explain", factory[0] / "out", image, "--out", out, "--tile", 96
    )


def test_a_patch_s_error_is_what_its_code_leaves_out(factory):
    (encoder,) = factory[1].model.embedding.encoders
    patches = encoder.settings.descriptor.describe(part(0))
    points = encoder.project(patches.values)
    words, weights = encoder.coder.solve(encoder.coder.search(points))
    errors = np.square(points - (weights[..., None] * encoder.coder.words[words]).sum(axis=1)).sum(
        axis=1
    )
    cells = ((patches.centres[: len(errors)] + 0.5) * CELLS / 96).astype(int)
    inner = np.stack(np.indices((CELLS, CELLS))[::-1], axis=-1)[6:-6, 6:-6, None]
    near = np.exp(-np.square(cells - inner).sum(axis=-1) / (2 * 0.8**2))
    expected = near @ errors / (near.sum(axis=-1) + 0.1 * near.sum(axis=-1).max())
    np.testing.assert_allclose(error_map(part(0), encoder)[6:-6, 6:-6], expected, rtol=0.05)


def test_one_class_with_no_other_trains_and_has_no_score(factory, run):
    result = run(factory[0] / "parts/train", set={"svm.c": "auto"})
    assert result.score is None and "both of good and of other classes" in summary(result)
    assert result.refusals[0]["unknown_share"] is None
