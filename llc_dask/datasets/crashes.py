"""Finding the images that crash their decoder, by decoding them in a process we can lose."""

import pickle
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from ..decoding.pictures import Decoding, UnreadableImage, read_pictures
from .files import ImageFile, read_images

CRASHES = "it crashes the decoder"


def with_crashes_marked(
    images: Iterable[ImageFile], decodings: Sequence[Decoding]
) -> list[ImageFile]:
    """An image that kills a process that decodes nothing else gets that as its problem."""
    marked, position = list(images), 0
    while position < len(marked):
        position += _decode_apart(marked[position:], decodings)
        # Twice, so that a kill from outside is not blamed on the image.
        suspect = marked[position : position + 1]
        if suspect and not any(_decode_apart(suspect, decodings) for _ in range(2)):
            marked[position] = replace(suspect[0], problem=CRASHES)
        position += 1
    return marked


def _decode_apart(images: Sequence[ImageFile], decodings: Sequence[Decoding]) -> int:
    """How many of `images` a new process gets through before it dies in the decoder."""
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((images, decodings)),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    # If it ended anywhere else, such as in reading, no image is to blame.
    return child.stdout.count(b">") if child.stdout.endswith(b"<") else len(images)


def _main() -> None:
    images, decodings = pickle.load(sys.stdin.buffer)
    for data in read_images(images, missing_ok=True):
        print("<", end="", flush=True)
        if isinstance(data, bytes):
            with suppress(UnreadableImage):
                read_pictures(data, decodings)
        print(">", end="", flush=True)


if __name__ == "__main__":
    _main()
