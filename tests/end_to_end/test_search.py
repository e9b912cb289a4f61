"""`index`, `similar` and `ImageIndex`."""

import json
import os
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image

from llc_dask import ImageIndex, UserError
from llc_dask.commands import index as index_command
from llc_dask.commands.index import build_index
from llc_dask.formats.index_folder import Index
from llc_dask.progress import Progress
from llc_dask.search.ranking import Vectors, most_similar
from llc_dask.search.reduction import BYTES, Reduction, unpacked
from llc_dask.storage.location import Location, write_many
from tests.support import llc_dask, stripes, table, write_images

LOOSE = "=loose.png" if os.name == "nt" else "=<b>loose.png"  # Windows allows no < in a name


@pytest.fixture(scope="module")
def made(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    images = write_images(folder / "images")
    (images / "ant/000.png").rename(images / LOOSE)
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
    queries = made / "images" / LOOSE, tmp_path / "crop.jpg", tmp_path / "absent.png"
    page = tmp_path / "page.html"
    done = llc_dask("similar", made / "index", *queries, "--top", 3, "--html", page, expect=1)
    assert done.stdout.startswith("query,rank,path,similarity\n") and "absent.png" in done.stderr
    rows = table(done.stdout)
    assert [row["rank"] for row in rows] == list("123123")
    assert (rows[0]["path"], rows[0]["similarity"]) == (f"'{LOOSE}", "1.0000")
    assert all(row["path"].startswith("cat/") for row in rows[3:])

    shown = show(page)
    assert shown.locator("img").count() == 8
    assert shown.locator("figcaption bdi").first.inner_text() == LOOSE
    llc_dask("similar", made / "index", queries[0], "--html", page)
    (mine := tmp_path / "mine.html").write_text("<p>mine</p>")
    for name, told in (mine, "did not write"), (queries[1], "must end in .html"):
        assert told in llc_dask("similar", made / "index", page, "--html", name, expect=2).stderr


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


def test_an_update_removes_only_its_own_files_and_an_open_index_follows_it(update, tmp_path):
    theirs = [tmp_path / f"index/data/{'0' * 32}.{kind}" for kind in ("json", "npy")]
    for path in theirs:
        path.write_text("mine")
    index = ImageIndex(tmp_path / "index")
    index.similar(stripes(0, 77))
    Image.fromarray(stripes(0, 77)).save(tmp_path / "images/new.png")
    update()
    assert [path.read_text() for path in theirs] == ["mine"] * 2
    assert len(list(tmp_path.glob("index/data/*"))) == 2 + 4
    assert os.listdir(tmp_path / "index/cache") == [".llc-dask"]
    assert (index.similar(stripes(0, 77))[0][0], len(index)) == ("new.png", 37)


def test_images_that_are_away_are_not_dropped_unless_allowed(update, client, tmp_path):
    rows = (f"images/{path.parent.name}/{path.name}" for path in tmp_path.glob("images/*/0*"))
    (tmp_path / "t.csv").write_text("\n".join(["path", *rows]))
    build = partial(ImageIndex.build, tmp_path / "t.csv", tmp_path / "of table", client=client)
    assert len(build(preset="fast")) == 35
    shutil.rmtree(tmp_path / "images/bee")
    with pytest.raises(UserError, match=r"12 of 35 images could not be read.*--allow-lost"):
        build()
    for path in tmp_path.glob("images/cat/*"):
        path.write_bytes(b"")
    with pytest.raises(UserError, match="12 of 24 images could not be read"):
        update()
    assert len(ImageIndex(tmp_path / "of table")) == 35
    assert len(build(allow_lost_images=True)) == 11


def test_mending_keeps_the_model_or_asks_for_it(run, images, client, tmp_path):
    run(images)
    build = partial(ImageIndex.build, images, tmp_path / "index", client=client, quiet=True)
    expected = build(model=tmp_path / "out").similar(stripes(1, 1))
    manifest = json.loads((tmp_path / "index/index.json").read_text())
    (tmp_path / "index" / manifest["reduction"]).write_text("spoilt")
    assert build().similar(stripes(1, 1)) == expected
    (tmp_path / "index" / manifest["model"]).unlink()
    with pytest.raises(UserError, match="give the --model or --preset"):
        build()
    assert build(model=tmp_path / "out").similar(stripes(1, 1)) == expected


def test_a_damaged_model_is_learned_again_with_its_preset(made, update, tmp_path):
    manifest = json.loads((tmp_path / "index/index.json").read_text())
    (tmp_path / "index" / manifest["model"]).unlink()
    update()
    assert json.loads((tmp_path / "index/index.json").read_text())["model"] == manifest["model"]


def test_only_the_latest_archive_stays_unpacked(update, client, tmp_path, monkeypatch):
    monkeypatch.setattr(index_command, "BLOCK_ROWS", 8)
    for number in (77, 78):
        Image.fromarray(stripes(0, number)).save(tmp_path / f"images/{number}.png")
        archive = shutil.make_archive(tmp_path / "images", "zip", tmp_path / "images")
        ImageIndex.build(archive, tmp_path / "index", client=client, quiet=True)
    assert len(list(tmp_path.glob("index/cache/images/*"))) == 1
    index = Index.open(Location.of(tmp_path / "index"))
    stored = [image for block in index.manifest.blocks for image in index.images(block)]
    assert len(stored) == 38 and all(image.location.read_bytes() for image in stored)


def test_a_folder_that_holds_both_is_indexed_and_an_out_among_images_refused(client, tmp_path):
    photos = tmp_path / "photos"
    write_images(photos / "first", each=2)
    write_images(photos / "second", "xy", each=2, first=20)
    options = {"preset": "fast", "client": client}
    build_index(str(photos / "first"), str(tmp_path / "index"), Progress(), **options)
    told = build_index(str(photos), str(tmp_path / "index"), Progress(), **options)
    assert told.endswith("4 added, 0 dropped, 0 skipped.")
    with pytest.raises(UserError, match="holds the images, or some of them"):
        build_index(str(photos), str(photos / "second"), Progress(), **options)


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
