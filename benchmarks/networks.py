"""The presets `resnet` and `dino`, beside the linear probe of the same network.

    python -m benchmarks.networks SET...

Each job runs alone from a cold cache, and the probe gets the very images that it trained and tested
on. Both have their weights downloaded, and ours converted, beforehand. Parts of each preset are
then scored from its cache. Needs the extra `network`, and 5 GB of disk here.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import llc_dask
from benchmarks.measuring import measure, print_cpu, print_table, run_job
from llc_dask.overrides import resolve

PROBE = Path(__file__).parent / "peers/probe.py"
DEFAULT = ["sift", "texture", "colour"]
PARTS = ["the probe", "summary", "summary, LLC", "summary, default", "default", "all"]


def parts_of(preset: str) -> dict[str, dict]:
    networks = [name for name in resolve(preset).channels if name not in DEFAULT]
    without_llc = {
        f"channels.{name}.{key}": value
        for name in networks
        for key, value in {"pooling.method": "none", "moments.first": 0}.items()
    }
    return {
        "summary": without_llc | {"channels": networks},
        "summary, LLC": {"channels": networks},
        "summary, default": without_llc,
        "default": {"channels": DEFAULT},
    }


def race(images: Path, preset: str, scratch: Path) -> tuple[list[float], list[float]]:
    """The accuracy of each of `PARTS`, and the seconds of the probe and of our job."""
    network = resolve(preset).networks[0].network
    ours, report = run_job(images, scratch, "--preset", preset)
    accuracies = {"all": report["mean_class_accuracy"]}
    for name, changes in parts_of(preset).items():
        result = llc_dask.run(images, scratch, preset=preset, set=changes, quiet=True)
        accuracies[name] = result.mean_class_accuracy
    sides = {
        side: [(one.image.location.url, one.image.label) for one in getattr(result.splits[0], side)]
        for side in ("train", "test")
    }
    (scratch / "split.json").write_text(json.dumps(sides))
    probe = measure([sys.executable, PROBE, network, scratch / "split.json"])
    accuracies["the probe"] = float(probe.output)
    return [100 * accuracies[name] for name in PARTS], [probe.seconds, ours.seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--presets", default="resnet,dino")
    options = parser.parse_args()
    print_cpu()
    for preset in options.presets.split(","):
        rows = {}
        for images in options.sets:
            with tempfile.TemporaryDirectory(dir=".") as scratch:
                accuracies, seconds = race(images, preset, Path(scratch))
            rows[images.name] = [*accuracies, *seconds]
            print(preset, images.name, np.round(rows[images.name], 2), file=sys.stderr, flush=True)
        rows["mean"] = np.mean([*rows.values()], axis=0).tolist()
        print_table(
            [preset, *PARTS, "probe, s", "ours, s", "errors ÷ probe's", "time ÷ probe's"],
            [
                [name, *row, (100 - row[-3]) / max(100 - row[0], 1e-9), row[-1] / row[-2]]
                for name, row in rows.items()
            ],
        )


if __name__ == "__main__":
    main()
