"""Finding the images that crash their decoder, by decoding them in a process we can lose."""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .decoding import UnreadableImage, decode
from .files import ImageFile, read_images

CRASHES = "it crashes the decoder"


def crashing(images: Sequence[ImageFile], decodings: Sequence[dict[str, Any]]) -> dict[str, str]:
    """The reason, by path, for each image that kills a process that decodes nothing else."""
    found = {}
    while images:
        survived = _decode_apart(images, decodings)
        if survived < len(images):
            suspect = images[survived : survived + 1]
            # Twice, so that a kill from outside is not blamed on the image.
            if not _decode_apart(suspect, decodings) and not _decode_apart(suspect, decodings):
                found[suspect[0].path] = CRASHES
        images = images[survived + 1 :]
    return found


def _decode_apart(images: Sequence[ImageFile], decodings: Sequence[dict[str, Any]]) -> int:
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
    for data in read_images(images):
        print("<", end="", flush=True)
        for how in decodings if isinstance(data, bytes) else ():
            with suppress(UnreadableImage):
                decode(data, **how)  # type: ignore[arg-type]
        print(">", end="", flush=True)


if __name__ == "__main__":
    _main()
