import numpy as np
import pytest

from llc_dask.decoding.pictures import UnreadableImage, decode
from tests.decoding.samples import encoded, picture

GRAINY = picture() // 2 + np.random.default_rng(0).integers(0, 99, (48, 64, 3), np.uint8)
WAYS = {
    "baseline": {},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 1},
    "optimised": {"optimize": True},
    "thumbnail": {"exif": b"Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0" + encoded(picture(8, 8), "JPEG")},
}


@pytest.fixture(params=WAYS)
def whole(request):
    return encoded(GRAINY, "JPEG", **WAYS[request.param])


def test_what_follows_the_picture_does_not_matter(whole):
    expected = decode(whole, longest_side=20)
    unmarked = [whole[:-2], whole[:-1], whole[:-2] + bytes(500)]
    for data in [*unmarked, whole + bytes(5000), whole + b"trailer", whole + whole[:900]]:
        assert np.array_equal(decode(data, longest_side=20), expected)


def test_a_file_cut_anywhere_is_refused(whole):
    for length in range(1, len(whole) - 5):
        with pytest.raises(UnreadableImage):
            decode(whole[:length], longest_side=20)


@pytest.mark.parametrize("kept", [0.7, 0.9, 0.99])
def test_a_tail_of_zeros_is_refused(whole, kept):
    data = whole[: int(len(whole) * kept)].ljust(len(whole), b"\0")
    with pytest.raises(UnreadableImage, match="damaged image"):
        decode(data, longest_side=20)
