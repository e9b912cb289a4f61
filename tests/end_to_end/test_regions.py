"""Regions in tables, and tiles of large images."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from llc_dask import UserError
from llc_dask.datasets import opening
from llc_dask.datasets.catalogue import catalogue
from llc_dask.decoding.pictures import decode, read_whole
from llc_dask.decoding.regions import Region, Tiling
from llc_dask.storage.location import Location
from tests.support import llc_dask, stripes, table

SIDE, CLASSES = 48, ("ant", "bee", "cat")


def tile(plate, number):
    return stripes(number % 3, 6 * plate + number, (SIDE, SIDE))


@pytest.fixture
def plates(tmp_path):
    """A table of six plates, each of 2 × 3 regions."""
    lines = ["path,x,y,width,height,label"]
    for plate in range(6):
        rows = [[tile(plate, 3 * row + column) for column in range(3)] for row in range(2)]
        Image.fromarray(np.block(rows)).save(tmp_path / f"{plate}.png")
        lines += [
            f"{plate}.png,{n % 3 * SIDE},{n // 3 * SIDE},{SIDE}.0,{SIDE},{CLASSES[n % 3]}"
            for n in range(6)
        ]
    (tmp_path / "plates.csv").write_text("\n".join(lines))
    return tmp_path / "plates.csv"


def listed(table):
    return catalogue(str(table), scratch=Location.of(table.parent / "scratch")).images


def test_a_model_of_regions_answers_tiles_as_it_does_files(run, plates, tmp_path):
    out = tmp_path / "out"
    (split,) = (result := run(plates)).splits
    assert result.accuracy > 0.9
    assert not {p.image.file_path for p in split.train} & {p.image.file_path for p in split.test}
    tested = table((out / "predictions.csv").read_text())[0]
    assert list(tested)[-5:] == [*Region._fields, "novelty"] and tested["path"].endswith(".png")

    singles = [tmp_path / f"single-{number}.png" for number in range(6)]
    for number, path in enumerate(singles):
        Image.fromarray(tile(0, number)).save(path)
    files = table(llc_dask("predict", out, *singles, plates).stdout)
    plate, absent = tmp_path / "0.png", tmp_path / "absent.png"
    llc_dask("predict", out, plate, absent, "--tile", SIDE, "--out", out / "tiles.csv", expect=1)
    *tiles, lost = table((out / "tiles.csv").read_text())
    assert [(row["x"], row["y"]) for row in tiles[2:4]] == [("96", "0"), ("0", "48")]
    assert [row["predicted"] for row in tiles] == [*CLASSES, *CLASSES]
    for same in (files[:6], sorted(files[6:12], key=lambda row: (row["y"], int(row["x"])))):
        scores = ([float(row["score"]) for row in rows] for rows in (tiles, same))
        np.testing.assert_allclose(*scores, atol=2e-4)
    assert (lost["error"], lost["x"]) == ("no such file", "")

    for more in ([], ["--label", "bee"]):
        options = "--tile", SIDE, "--stride", 40, "--out", tmp_path / "map.svg"
        assert "Of 12 tiles: " in llc_dask("explain", out, plate, *options, *more).stdout
        assert ("of bee" if more else ">ant (") in (tmp_path / "map.svg").read_text()


def test_regions_of_a_file_share_one_decoding(plates, monkeypatch):
    decoded = []
    monkeypatch.setattr(
        opening, "read_whole", lambda *given: decoded.append(1) or read_whole(*given)
    )
    images = [*listed(plates), listed(plates)[-1].part(Region(500, 0, 9, 9))]
    *inside, outside = opening.open_images(images, {})
    assert len({one.hash for one in inside}) == 36 and len(decoded) == 6
    assert "outside the image of 144 × 96" in str(outside)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_region_is_of_the_upright_image(orientation):
    pixels = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(file, "PNG", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    part = read_whole(file.getvalue(), {}).cropped(Region(-2, 5, 9, 99))
    np.testing.assert_array_equal(decode(part, longest_side=99, colour=True), upright[5:, :7])


def test_tiles_cover_any_image():
    random = np.random.default_rng(0)
    for width, height, side, stride in random.integers(1, 40, (200, 4)).tolist():
        tiles = Tiling(max(side, stride), min(side, stride)).tiles(Region(0, 0, width, height))
        seen = np.zeros((height, width), bool)
        for x, y, across, down in tiles:
            assert x + across <= width and y + down <= height
            seen[y : y + down, x : x + across] = True
        assert seen.all() and len(set(tiles)) == len(tiles)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,width\n0.png,ant,0,0,5", "has only three"),
        ("x,y,width,height\n0.png,ant,0.1,0.1,0.5,0.5", "line 2: .* not fractions"),
        ('x,y,width,height\n0.png,ant,"1,200",0,5,5', "line 2: .* numbers of pixels"),
        ("x,y,width,height\n0.png,ant,1.200,0,5,5", "line 2: .* separate thousands"),
        ("x,y,width,height\n0.png,ant,0,0,5,", "line 2: .* numbers of pixels"),
        ("x,y,w,h,group\n0.png,ant,0,0,5,5,1\n0.png,ant,0,0,5,5,2", "given twice"),
    ],
)
def test_a_doubtful_region_is_refused(plates, text, cause):
    plates.write_text(f"path,label,{text}")
    with pytest.raises(UserError, match=cause):
        listed(plates)


def test_a_size_alone_or_empty_cells_mean_the_whole_image(plates):
    for text in (
        "width,height\n0.png,a,9,9\n1.png,b,9,9",
        "x,y,w,h\n0.png,a,,,,\n1.png,b,NA,NA,NA,NA",
    ):
        plates.write_text(f"path,label,{text}")
        assert [image.path for image in listed(plates)] == ["0.png", "1.png"]


def test_decimals_are_rounded(plates):
    plates.write_text("path;label;x;y;w;h\n0.png;a;1,248;0,6;4,8E+01;20")
    assert listed(plates)[0].region == (1, 1, 48, 20)
