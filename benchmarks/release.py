"""This checkout's presets beside the released default, in turns, each from a cold cache.

    python -m benchmarks.release IMAGES [--presets default,fast] [--rounds N]

Needs git's history, and an otherwise idle machine. Both use the libraries installed here.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import Run, folder_bytes, measure, print_cpu, print_table, race, run_job

RELEASE = "c3fc037"
CHECKOUT = Path(__file__).resolve().parents[1]
PREDICTIONS = 5


@dataclass(frozen=True)
class Entrant:
    code: Path  # the folder that holds its `llc_dask`
    preset: str
    images: Path
    out: Path

    @property
    def program(self) -> list[str]:
        # Without -P, the package in the current folder would come first.
        return ["env", f"PYTHONPATH={self.code}", sys.executable, "-P", "-m", "llc_dask"]

    def warm_up(self) -> None:
        """Compile the kernels, which a user waits for only once."""
        self._run(Path("digits"), per_class=5)

    def run(self) -> Run:
        return self._run(self.images, per_class=30)

    def predict_seconds(self, image: Path) -> float:
        return measure([*self.program, "predict", self.out / "model.npz", image]).seconds

    def _run(self, images: Path, per_class: int) -> Run:
        options = "--preset", self.preset, "--train-per-class", per_class
        usage, report = run_job(images, self.out, *options, program=self.program)
        report["cache_bytes"] = folder_bytes(self.out / "cache")
        shutil.rmtree(self.out / "cache")
        return usage, report


def unpack_release(folder: Path) -> Path:
    archive = folder / "release.zip"
    subprocess.run(["git", "archive", "-o", archive, RELEASE, "llc_dask"], cwd=CHECKOUT, check=True)
    shutil.unpack_archive(archive, folder / "release")
    return folder / "release"


def predict_milliseconds(entrants: dict[str, Entrant], image: Path) -> dict[str, float]:
    """The median wait for one image from the shell, with the entrants taking turns."""
    turns = [
        {name: entrant.predict_seconds(image) for name, entrant in entrants.items()}
        for _ in range(PREDICTIONS)
    ]
    return {name: 1000 * statistics.median(turn[name] for turn in turns) for name in entrants}


def compare(images: Path, presets: list[str], rounds: int, scratch: Path) -> None:
    image = min(path for path in images.glob("*/[!.]*") if path.is_file())
    entrants = {"the release": Entrant(unpack_release(scratch), "default", images, scratch / "old")}
    entrants |= {f"`{name}`": Entrant(CHECKOUT, name, images, scratch / name) for name in presets}
    for entrant in entrants.values():
        entrant.warm_up()

    medians = race(images.name, {name: one.run for name, one in entrants.items()}, rounds)
    waits = predict_milliseconds(entrants, image)
    print_table(
        [images.name, "cache, MB", "`predict` of one image, ms"],
        [(name, report["cache_bytes"] / 1e6, waits[name]) for name, (_, report) in medians.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", type=Path, help="a folder of class folders")
    parser.add_argument("--presets", default="default", help="separated by commas")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print_cpu()
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        presets = arguments.presets.split(",")
        compare(arguments.images, presets, arguments.rounds, Path(scratch).resolve())


if __name__ == "__main__":
    main()
