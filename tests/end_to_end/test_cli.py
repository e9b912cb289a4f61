import json
import os
import shlex
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import zarr
from PIL import Image
from scipy.io import loadmat

from llc_dask.formats.model_file import load_model
from llc_dask.storage.tables import unescape
from tests.support import COMMAND, SMALL_FLAGS, llc_dask, read_report, stripes, table, write_images

# Windows allows no double quote in a name.
CLASSES = ("-1", "=SUM(1,2)" if os.name == "nt" else '=SUM(1,"2")', "猫 [a]")


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """A folder with `images`, the `out` of a run on two workers, and what that printed."""
    folder = tmp_path_factory.mktemp("cli")
    write_images(folder / "images", CLASSES, each=40)
    printed = llc_dask("run", "images", "--out", "out", "--workers", 2, *SMALL_FLAGS, cwd=folder)
    return folder, printed


@pytest.fixture
def folder(done):
    return done[0]


def test_the_summary_and_plain_progress(done):
    _, printed = done
    for part in ("Mean per-class accuracy: ", "Plain accuracy", "Results are in out"):
        assert part in printed.stdout
    for stage in ("describe", "codebook", "encode", "train", "evaluate"):
        assert f"{stage}: done" in printed.stderr
    assert "\x1b" not in printed.stderr


def test_one_worker_gives_the_same_results_and_a_terminal_gets_bars(folder):
    screen, terminal = pytest.importorskip("pty").openpty()
    arguments = ["run", "images", "--out", "one", "--workers", "1", *SMALL_FLAGS]
    options = {"stderr": terminal, "env": os.environ | {"TERM": "xterm"}, "cwd": folder}
    with subprocess.Popen([*COMMAND, *arguments], **options) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # when all its writers have gone, Linux raises and macOS ends
            while part := os.read(screen, 4096):
                shown += part
    assert process.returncode == 0
    assert "━" in shown.decode()
    for name in ("predictions.csv", "model.npz"):
        assert (folder / "one" / name).read_bytes() == (folder / "out" / name).read_bytes()


def test_predict_repeats_the_run(folder):
    rows = table(llc_dask("predict", "out/model.npz", "images", cwd=folder).stdout)
    predicted = {row["path"]: row["predicted"] for row in rows}
    assert len(predicted) == 120
    assert set(predicted.values()) == {"-1", "'" + CLASSES[1], CLASSES[2]}
    for row in table((folder / "out/predictions.csv").read_text()):
        assert predicted[row["path"]] == row["predicted"]


def test_predict_gives_every_image_a_row(folder):
    (folder / "empty.jpg").touch()
    names = ["empty.jpg", f"images/{CLASSES[2]}/000.png", "missing.png"]
    printed = llc_dask("predict", "out", *names, "--top", 2, cwd=folder, expect=1)
    assert printed.stderr.splitlines()[-1].startswith("Error: 2 of 3 images could not be read.")
    rows = table(printed.stdout)
    assert [row["path"] for row in rows] == [names[0], names[1], names[1], names[2]]
    assert [row["error"] for row in rows] == ["the file is empty", "", "", "no such file"]
    assert rows[1]["predicted"] == CLASSES[2]
    assert float(rows[1]["score"]) > float(rows[2]["score"])


def test_encode_writes_what_the_svm_sees(folder):
    llc_dask("encode", "out", "images", "--out", "features.zarr", cwd=folder)
    llc_dask("encode", "out", "images", "--out", "features.mat", cwd=folder)
    group, matlab = zarr.open_group(folder / "features.zarr"), loadmat(folder / "features.mat")
    np.testing.assert_array_equal(group["features"][:], matlab["features"])
    assert group["paths"][:].tolist() == [cell[0] for cell in matlab["paths"].ravel()]
    scores = load_model(folder / "out").classifier.scores(group["features"][:]).max(axis=1)
    by_path = dict(zip(group["paths"][:].tolist(), scores, strict=True))
    for row in table((folder / "out/predictions.csv").read_text()):
        assert by_path[unescape(row["path"])] == pytest.approx(float(row["score"]), abs=1e-4)


def test_a_name_that_the_terminal_cannot_encode_is_spelt_out(folder):
    arguments = "run", "images", "--out", "western", "--cache", "out/cache", "--test-per-class", 2
    western = {"PYTHONIOENCODING": "cp1252"}
    printed = llc_dask(*arguments, "--workers", 1, *SMALL_FLAGS, cwd=folder, env=western)
    assert r"\u732b [a] (2)" in printed.stdout


def test_a_scheduler_that_is_away_is_a_failure_and_no_mistake(folder):
    arguments = "run", "images", "--out", "away", "--scheduler", "tcp://127.0.0.1:1"
    brief = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.2s"}
    assert "Cannot reach" in llc_dask(*arguments, cwd=folder, env=brief, expect=1).stderr


def test_the_codebook_goes_to_matlab(folder):
    llc_dask("codebook", "out", "--out", "words.mat", cwd=folder)
    words = load_model(folder / "out").embedding.encoders[0].codebook.words
    np.testing.assert_array_equal(loadmat(folder / "words.mat")["B"], words.T)


def test_explain_writes_a_picture_but_never_over_the_users_own(folder):
    Image.fromarray(stripes(0, 77)).save(folder / "mine.png")
    arguments = "explain", "out", "mine.png", "--out"
    assert llc_dask(*arguments, "why.png", cwd=folder).stdout.startswith("-1 scores")
    named = llc_dask(*arguments, "why.png", "--label", CLASSES[2], cwd=folder)
    assert named.stdout.startswith(f"{CLASSES[2]} scores -")
    assert "probability 0." in named.stdout
    assert Image.open(folder / "why.png").width > 1600
    assert "did not write it" in llc_dask(*arguments, "mine.png", cwd=folder, expect=2).stderr


def test_compare_shares_stages_and_resumes(folder):
    vary = "--vary", "svm.c=10,0.001", "--vary", "train_per_class=2,4"
    arguments = "compare", "images", "--out", "versus", *vary, *SMALL_FLAGS
    printed = []

    def computed():
        printed.append(llc_dask(*arguments, cwd=folder).stdout)
        assert "svm.c=0.001 train_per_class=4" in printed[-1]
        variants = json.loads((folder / "versus/comparison.json").read_text())["variants"]
        assert [one["train_images"] for one in variants] == [6, 12, 6, 12]
        assert [len(one["scores"]) for one in variants] == [3] * 4
        return [{s["name"] for s in one["stages"] if s["computed"]} for one in variants]

    first, second, third, _ = computed()
    assert first - second == {"describe"}
    assert third == {"train", "evaluate"}
    assert computed() == [set()] * 4
    assert len(table((folder / "versus/comparison.csv").read_text())) == 4

    program, *winning = shlex.split(printed[-1].splitlines()[-1])
    llc_dask(*winning, cwd=folder)
    variants = json.loads((folder / "versus/comparison.json").read_text())["variants"]
    best, report = (
        max(variants, key=lambda one: one["mean_class_accuracy"]),
        read_report(folder / "versus/winner"),
    )
    assert (program, report["settings"]) == ("llc-dask", best["settings"])
    assert report["mean_class_accuracy"] == best["scores"][0]
    assert not any(stage["computed"] for stage in report["stages"])


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("run images --out new --set codebook.wrods=9", "codebook.wrods"),
        ("run images --out new --set svm.c", "SECTION.KEY=VALUE"),
        ("run images --out new --preset best", "no preset"),
        ("run images --out new --train-per-class 3 --test-fraction 0.5", "cannot be combined"),
        ("run images --out new --folds 3 --splits 2", "cannot be combined"),
        ("run images --out new --group (", "not a regular expression"),
        ("run images", "--out is missing"),
        ("compare images --out new --vary codebook.words=8,0", "codebook.words"),
        ("compare images --out new", "--vary"),
        ("run nowhere --out new", "does not exist"),
        ("predict out/report.json images", "not an llc-dask model"),
        ("encode out images --out new/f.npy", "must end in .zarr or .mat"),
        ("predict out images --out new/p.xlsx", "must end in .csv, not .xlsx"),
        ("predict out images --update", "--update needs --out"),
        ("predict out images --out new/p.JSON", "must end in .csv, not .json"),
        ("clean images", "nothing was removed"),
    ],
)
def test_a_mistake_is_told_briefly_and_leaves_nothing(folder, arguments, told):
    printed = llc_dask(*arguments.split(), cwd=folder, expect=2)
    assert told in printed.stderr
    assert (printed.stdout, printed.stderr.count("\n")) == ("", 1)
    assert not (folder / "new").exists()


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pydantic"}),
        (
            ["predict", "out", "images/-1/000.png"],
            {"dask", "distributed", "zarr", "sklearn", "matplotlib"},
        ),
    ],
)
def test_quick_commands_do_without_slow_imports(folder, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & unwanted


def test_run_and_compare_tell_what_they_left_out(tmp_path):
    write_images(tmp_path / "images/train", each=6, size=(64, 900))
    write_images(tmp_path / "images/test", ("ant", "bee"), each=3, size=(64, 900), first=50)
    (tmp_path / "images/train/ant/empty.png").touch()
    for command in (["run"], ["compare", "--splits", 1, "--vary", "svm.c=1,10"]):
        out = tmp_path / command[0]
        told = llc_dask(*command, "images", "--out", out, *SMALL_FLAGS, cwd=tmp_path).stdout
        assert "taken as the split" in told
        assert "not in the mean: cat." in told
        assert "from 900 to 300 px" in told
        assert "100%" not in told
        assert table((out / "skipped.csv").read_text()) == [
            {"path": "train/ant/empty.png", "reason": "the file is empty"}
        ]
