"""`index`, `similar` and `ImageIndex`."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image

from llc_dask import ImageIndex, UserError
from llc_dask.commands import index as index_command
from llc_dask.commands.index import build_index
from llc_dask.kernels.ranking import Vectors, most_similar
from llc_dask.kernels.reduction import BYTES, Reduction, unpacked
from llc_dask.progress import Progress
from llc_dask.storage.location import Location, write_many
from tests.support import llc_dask, stripes, table, write_images


@pytest.fixture(scope="module")
def made(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    images = write_images(folder / "images")
    (images / "ant/000.png").rename(images / "=<b>loose.png")
    (images / "bee/broken.png").write_bytes(b"no image")
    ImageIndex.build(images, folder / "index", preset="fast", client=client, quiet=True)
    return folder


@pytest.fixture
def update(made, client, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    places = str(tmp_path / "images"), str(tmp_path / "index")
    return partial(build_index, *places, Progress(quiet=True), client=client)


def test_a_query_finds_itself_and_then_its_like(made, tmp_path, show):
    Image.fromarray(stripes(2, 5)[2:-2, 3:-3]).save(tmp_path / "crop.jpg")
    queries = made / "images/=<b>loose.png", tmp_path / "crop.jpg", tmp_path / "absent.png"
    page = tmp_path / "page.html"
    done = llc_dask("similar", made / "index", *queries, "--top", 3, "--html", page, expect=1)
    assert done.stdout.startswith("query,rank,path,similarity\n") and "absent.png" in done.stderr
    rows = table(done.stdout)
    assert [row["rank"] for row in rows] == list("123123")
    assert (rows[0]["path"], rows[0]["similarity"]) == ("'=<b>loose.png", "1.0000")
    assert all(row["path"].startswith("cat/") for row in rows[3:])

    shown = show(page)
    assert shown.locator("img").count() == 8
    assert shown.locator("figcaption bdi").first.inner_text() == "=<b>loose.png"
    llc_dask("similar", made / "index", queries[0], "--html", page)
    assert (
        "did not write"
        in llc_dask("similar", made / "index", page, "--html", queries[1], expect=2).stderr
    )


def test_an_update_encodes_only_what_is_new(update, tmp_path, monkeypatch):
    monkeypatch.setattr(index_command, "BLOCK_ROWS", 8)
    images = tmp_path / "images"
    assert update().startswith("36 images")
    before = dict(ImageIndex(tmp_path / "index").similar(stripes(1, 1), top=99))
    assert "0 added, 0 dropped, 1 skipped" in update()

    (images / "cat/001.png").unlink()
    Image.fromarray(stripes(0, 77)).save(images / "new.png")
    Image.fromarray(stripes(0, 78)).save(images / "bee/002.png")
    assert "2 added, 2 dropped" in update()
    index = ImageIndex(tmp_path / "index")
    after = dict(index.similar(stripes(1, 1), top=99))
    assert {path for path, _ in after.items() ^ before.items()} == {
        "cat/001.png",
        "new.png",
        "bee/002.png",
    }
    assert index.similar(stripes(0, 78), top=1)[0][0] == "bee/002.png"
    blocks = json.loads((tmp_path / "index/index.json").read_text())["blocks"]
    assert [block["rows"] for block in blocks] == [8, 8, 8, 8, 4]
    assert len([one for one in (tmp_path / "index").rglob("[!.]*") if one.is_file()]) == 3 + 2 * 5


def test_an_index_needs_no_images_and_damage_is_told_and_mended(update, tmp_path):
    update()
    (tmp_path / "images").rename(tmp_path / "away")
    expected = ImageIndex(tmp_path / "index").similar(stripes(1, 1))
    (tmp_path / "away").rename(tmp_path / "images")
    (vectors,) = tmp_path.glob("index/data/*.npy")
    vectors.write_bytes(vectors.read_bytes()[:-1] + b"\x80")
    with pytest.raises(UserError, match="is damaged"):
        ImageIndex(tmp_path / "index").similar(stripes(1, 1))
    update()
    assert ImageIndex(tmp_path / "index").similar(stripes(1, 1)) == expected


def test_an_index_is_not_replaced_by_mistake(update, client, tmp_path):
    manifest = tmp_path / "index/index.json"
    before, others = manifest.read_bytes(), write_images(tmp_path / "others", "xy", each=2)
    with pytest.raises(UserError, match="another model or preset"):
        update(preset="llc")
    with pytest.raises(UserError, match="all its images would be dropped"):
        ImageIndex.build(others, tmp_path / "index", client=client, quiet=True)
    assert manifest.read_bytes() == before
    manifest.write_text(json.dumps(json.loads(before) | {"version": 2}))
    with pytest.raises(UserError, match="newer format"):
        ImageIndex(tmp_path / "index")


def test_a_model_indexes_a_bucket_into_a_bucket(run, images, bucket, tmp_path):
    run(images)
    files, remote = Location.of(images), Location.of(bucket)
    write_many((remote / f"images/{name}", (files / name).read_bytes()) for name in files.files())
    llc_dask(
        "index",
        remote / "images",
        "--out",
        remote / "index",
        "--model",
        tmp_path / "out",
        "--workers",
        1,
    )
    (path, similarity), *_ = ImageIndex(str(remote / "index")).similar(images / "bee/003.png")
    assert path == "bee/003.png" and similarity > 0.999


def test_ranking_in_blocks_is_exact():
    random = np.random.default_rng(0)
    rows = random.integers(-127, 128, (300, BYTES)).astype(np.int8)[random.integers(300, size=700)]
    queries = random.integers(-127, 128, (5, BYTES)).astype(np.int8)
    units = [
        one / np.linalg.norm(one.astype(float), axis=1, keepdims=True) for one in (queries, rows)
    ]
    cosines = (units[0] @ units[1].T).round(12)
    for top in (1, 20, 900):
        blocks = map(Vectors.of, np.split(rows, [7, 400]))
        found, values = most_similar(Vectors.of(queries), blocks, top)
        np.testing.assert_allclose(values, -np.sort(-cosines)[:, :top], atol=1e-6)
        np.testing.assert_array_equal(
            found[:, :20], np.argsort(-cosines, kind="stable")[:, : min(top, 20)]
        )


@pytest.mark.parametrize("learned_from", [1, 200])
def test_reduced_rows_keep_their_cosines(learned_from):
    random = np.random.default_rng(0)
    rows = random.normal(size=(300, 20)) @ random.normal(size=(20, 5000))
    rows = (rows + 2 * random.normal(size=rows.shape)).astype(np.float32)
    reduction = Reduction.learn(rows[:learned_from].copy())
    reduced, full = (np.corrcoef(one[200:]) for one in (unpacked(reduction.apply(rows)), rows))
    assert np.abs(reduced - full).mean() < 0.03
