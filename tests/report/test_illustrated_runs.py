import base64
import io

import numpy as np
from PIL import Image

from tests.support import stripes, write_images


def pictures(page, selector):
    sources = page.locator(selector).evaluate_all("images => images.map(image => image.src)")
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in sources]


def test_a_mislabelled_image_is_pictured(run, show, images, tmp_path):
    test = write_images(tmp_path / "test", each=2, first=50)
    Image.fromarray(stripes(1, 99, (100, 320))).save(test / "ant" / "<b>stray.png")
    wide = {"descriptor.bins": "3+6", "coding.method": "vq", "whitening.enabled": True}
    changes = {f"channels.wide.{key}": value for key, value in wide.items()}
    run(images, test=test, set={"channels": "sift+wide"} | changes)

    page = show(tmp_path / "out" / "report.html")
    assert "came with their own division" in page.inner_text("#protocol")
    assert "<b>stray.png" in page.inner_text("#mistakes")
    assert [picture.size for picture in pictures(page, "#mistakes img")] == [(160, 50)]
    titles = page.locator(".vocabulary h2").all_text_contents()
    assert titles == ["Visual words: sift", "Visual words: wide"]
    assert Image.open(tmp_path / "out" / "confusion.png").format == "PNG"


def test_a_words_patches_look_alike_and_need_no_test_images(run, show, tmp_path):
    # Each image has stripes both ways, so a patch that is cut in the wrong place shows.
    for seed in range(8):
        wave = np.tile(128 + 100 * np.sin(np.arange(96) * 0.7 + seed), (96, 1)).astype(np.uint8)
        halves = [wave, wave.T] if seed % 2 else [wave.T, wave]
        (folder := tmp_path / "images" / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.hstack(halves)).save(folder / f"{seed}.png")
    run(tmp_path / "images", test_fraction=0, set={"codebook.words": 2, "coding.method": "vq"})

    page = show(tmp_path / "out" / "report.html")
    assert page.locator("#matrix").count() == 0
    directions = []
    for strip in pictures(page, ".words img"):
        patches = np.hsplit(np.asarray(strip, float), 8)
        directions.append([patch.mean(0).std() > patch.mean(1).std() for patch in patches])
    assert sorted(directions) == [[False] * 8, [True] * 8]
