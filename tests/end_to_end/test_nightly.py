"""What follows training: `evaluate`, the gate, tables of predictions, and training again."""

import datetime
import json
import os
import shlex
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import llc_dask as package
from llc_dask.commands.run import run_job
from llc_dask.errors import UserError
from llc_dask.formats.model_file import load_model
from llc_dask.job import Evaluation
from llc_dask.progress import Progress
from llc_dask.storage.caches import clean
from llc_dask.storage.location import Location
from tests.end_to_end.test_tutorial import code_in
from tests.shards import examples_in, write_parquet
from tests.support import (
    COMMAND,
    SMALL_JOB,
    TIME,
    command,
    computed,
    llc_dask,
    read_report,
    stripes,
    table,
    write_images,
)

READERS = {
    "csv": lambda path: table(path.read_text()),
    "jsonl": lambda path: list(map(json.loads, path.read_text().splitlines())),
    "parquet": lambda path: pq.read_table(path).to_pylist(),
}


@pytest.fixture(scope="module")
def model(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nightly")
    package.run(
        write_images(folder / "images"), folder / "out", client=client, quiet=True, **SMALL_JOB
    )
    return folder / "out"


@pytest.fixture
def evaluate(client, tmp_path):
    def evaluate(model, images, **options):
        job = Evaluation.of({"model": model, "images": images, "out": tmp_path / "check"} | options)
        run_job(job, Progress(quiet=True), client)
        return read_report(tmp_path / "check")

    return evaluate


def results_in(out):
    return {
        file.name: file.read_bytes()
        for file in out.iterdir()
        if file.is_file() and file.name[0] != "."
    }


@pytest.mark.parametrize("kind", ["classes", "labels", "one class"])
def test_evaluate_repeats_the_figures_of_run(kind, run, evaluate, tmp_path):
    write_images(tmp_path / "set/train", ("ant",) if kind == "one class" else ("ant", "bee", "cat"))
    write_images(tmp_path / "set/test", first=50, each=6)
    source = tmp_path / "set"
    if kind == "labels":
        paths = [path.relative_to(source) for path in sorted(source.glob("*/*/*"))]
        lines = [
            f"{p},{p.parts[0]},{p.parts[1]}{'|insect' * (p.parts[1] != 'cat')}\n" for p in paths
        ]
        (source := source / "labels.csv").write_text("".join(["path,split,label\n", *lines]))
    run(source)
    first, second = read_report(tmp_path / "out"), evaluate(tmp_path / "out", source)
    for key in ("metric", first["metric"], "interval", "model_id", "model_date", "classes"):
        assert first[key] == second[key] is not None
    theirs, ours = (results_in(tmp_path / name) for name in ("out", "check"))
    assert ours["predictions.csv"] == theirs["predictions.csv"]
    assert ours.keys() == theirs.keys() - {"model.npz"}


def test_evaluate_names_the_classes_that_the_model_lacks(model, evaluate, tmp_path):
    report = evaluate(model, write_images(tmp_path / "new", ("ant", "bee", "dog"), 4, first=50))
    assert report["unknown_classes"] == {"dog": 4} and report["mean_class_accuracy"] == 1
    assert any("dog (4)" in warning for warning in report["warnings"])
    with pytest.raises(UserError, match="No image is of a class that the model has"):
        evaluate(model, write_images(tmp_path / "numbered", "012", 4))
    with pytest.raises(UserError, match="holds a model"):
        evaluate(model, tmp_path / "new", out=model)
    with pytest.raises(UserError, match="takes no --folds"):
        evaluate(model, tmp_path / "new", folds=3)


def test_a_poor_model_does_not_replace_a_good_one(run, images, tmp_path):
    out, shuffled = tmp_path / "out", images / "shuffled.csv"
    run(images, min_accuracy=0.8)
    before = results_in(out)
    rows = (f"{path},{'xyz'[n % 3]}\n" for n, path in enumerate(sorted(images.glob("*/*"))))
    shuffled.write_text("".join(["path,label\n", *rows]))
    with pytest.raises(package.Rejected, match=r"under --min-accuracy 0\.8") as raised:
        run(shuffled, min_accuracy=0.8)
    assert results_in(out) == before
    assert results_in(out / "rejected").keys() == before.keys() - {"model.npz"}
    assert read_report(out / "rejected")["mean_class_accuracy"] == raised.value.result.score < 0.8
    shuffled.unlink()
    run(images)
    assert not (out / "rejected").exists()


@pytest.mark.parametrize("suffix", READERS)
def test_an_updated_table_equals_a_fresh_one(suffix, model, images, tmp_path, monkeypatch):
    def predict(name, *flags):
        command("predict", model, images, "--out", tmp_path / f"{name}.{suffix}", "--top=2", *flags)
        return (tmp_path / f"{name}.{suffix}").read_bytes()

    (images / "ant/001.png").rename(images / "=1+1.png")
    assert predict("nightly", "--update") == predict("nightly", "--update")
    write_images(images, ["bee"], each=2, first=50)
    Image.fromarray(stripes(2, 77)).save(images / "ant/000.png")
    (images / "cat/003.png").unlink()
    read, read_bytes = [], Location.read_bytes
    monkeypatch.setattr(Location, "read_bytes", lambda at: read.append(at.name) or read_bytes(at))
    updated = predict("nightly", "--update")
    assert {name for name in read if name.endswith(".png")} == {"000.png", "050.png", "051.png"}
    assert updated == predict("fresh")
    rows, report = READERS[suffix](tmp_path / f"nightly.{suffix}"), read_report(model)
    assert (
        len(rows) == 2 * 37
        and next(r["predicted"] for r in rows if r["path"] == "ant/000.png") == "cat"
    )
    assert {(r["model"], r["model_date"]) for r in rows} == {
        (report["model_id"], report["model_date"])
    }
    assert (
        predict("nightly", "--update", "--min-probability=1")
        == predict("fresh", "--min-probability=1")
        != updated
    )


def test_an_update_refuses_another_models_table_and_retries_the_unread(
    model, run, images, tmp_path
):
    run(images, seed=1)
    (images / "ant/000.png").write_text("spoilt")
    flags = images, "--out", (out := tmp_path / "p.csv"), "--update"
    llc_dask("predict", model, *flags, expect=1)
    before = out.read_bytes()
    assert load_model(model).id in llc_dask("predict", tmp_path / "out", *flags, expect=2).stderr
    again = llc_dask("predict", model, *flags, expect=1)
    assert "Scored 1: 0 with a class, 0 unsure, 0 novel, 1 unreadable. Kept 35" in again.stderr
    assert all(map(TIME.match, again.log.splitlines()[:-1])) and out.read_bytes() == before


@pytest.mark.parametrize("suffix", READERS)
def test_other_columns_are_kept(suffix, model, images, tmp_path):
    day = datetime.date(2020, 1, 2)
    cells = {"id": [7, 8], "path": ["bee/000.png", "ant/000.png"], "score": [0.123456, None]}
    pq.write_table(
        pa.table(cells | {"day": [day] * 2, "note": ["=A1", "007"]}), images / "in.parquet"
    )
    (tmp_path / "job.toml").write_text(
        f"model = '{model}'\nimages = '{images}/in.parquet'\ntop = 3"
    )
    command(
        "predict",
        "--job",
        tmp_path / "job.toml",
        "--top=1",
        "--out",
        out := tmp_path / f"p.{suffix}",
    )
    expected = {
        "csv": ["bee", "7", "0.123456", "2020-01-02", "'=A1"],
        "jsonl": ["bee", 7, 0.123456, "2020-01-02", "=A1"],
        "parquet": ["bee", 7, 0.123456, day, "=A1"],
    }
    second, first = sorted(READERS[suffix](out), key=lambda row: row["path"])
    assert [first[name] for name in ("predicted", "id", "input_score", "day", "note")] == expected[
        suffix
    ]
    assert second["note"] == "007"


@pytest.mark.parametrize("name", ["mine.parquet", "mine.jsonl"])
def test_another_programs_table_is_not_replaced(name, model, images, tmp_path):
    pq.write_table(pa.table({"path": ["a"]}), tmp_path / "mine.parquet")
    (tmp_path / "mine.jsonl").write_text('{"path": "a"}\n')
    with pytest.raises(UserError, match="did not write it"):
        command("predict", model, images, "--out", tmp_path / name)


def test_each_line_is_answered_before_the_next_is_sent(model, images):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": images}
    with subprocess.Popen([*COMMAND, "predict", model, "-"], **pipes) as process:
        header, rows = process.stdout.readline(), []
        for line in (
            "bee/001.png\r\n",
            "gone.png\n",
            "https://me:secret@127.0.0.1/a.png\n",
            "\ncat/002.png\n",
        ):
            print(line, end="", file=process.stdin, flush=True)
            rows += table(header + process.stdout.readline())
    assert [row["predicted"] for row in rows] == ["bee", "", "", "cat"] and process.returncode == 1
    assert rows[1]["error"] == "no such file" and "secret" not in str(rows)
    (alone,) = table(command("predict", model, images / "bee/001.png"))
    assert rows[0] == alone | {"path": "bee/001.png"}


def test_last_nights_words_cost_only_the_new_images_partitions(run, tmp_path):
    def files():
        return set(out.glob("cache/*/*/zarr.json"))

    images, out = write_images(tmp_path / "images", each=30), tmp_path / "out"
    run(images)
    whole = computed(out)
    write_images(images, ["ant"], each=1, first=50)
    run(images, codebook=out / "model.npz")
    for stage in ("describe", "encode"):  # one partition of eight
        assert 0 < computed(out)[stage] <= whole[stage] / 8
    before, predictions = files(), (out / "predictions.csv").read_bytes()
    assert clean(Location.of(out), unused=True) > 0 and files() < before
    run(images, codebook=out / "model.npz")
    assert not any(computed(out).values()) and (out / "predictions.csv").read_bytes() == predictions


@pytest.mark.slow
def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = examples_in(write_images(tmp_path / "all", each=24))
    for number, name in enumerate(["train-0", "train-1", "test-0"]):
        write_parquet(Path(f"labelled/{name}.parquet"), examples[number::3], ["ant", "bee", "cat"])
    write_images(tmp_path / "checked", each=4, first=50)
    write_images(tmp_path / "incoming", each=2, first=60)
    Path("predict.toml").write_text(code_in("nightly.md", "toml"))
    script = f'llc-dask() {{ {shlex.join(COMMAND)} "$@"; }}\n{code_in("nightly.md", "sh")}'
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    rows = pq.read_table("predictions.parquet").to_pylist()
    assert [row["predicted"] for row in rows] == [os.path.dirname(row["path"]) for row in rows]
    assert (
        "Kept 6 that have not changed" in done.stderr and "incoming/cat/061.png,cat," in done.stdout
    )
    assert read_report(Path("check"))["model_id"] == rows[0]["model"]
    assert computed(Path("model"))["encode"] == 0
    llc_dask(
        "evaluate",
        "model",
        write_images(tmp_path / "swapped", ("bee", "ant")),
        "--out=check",
        "--min-accuracy=0.8",
        expect=3,
    )
