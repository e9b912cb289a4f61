"""Print a table of Caltech-101 whose classes have very uneven numbers of training images.

    python -m benchmarks.uneven CALTECH_101 > uneven.csv

In the order of their names, classes take turns to have 30, 10 and 3 training images. Each has up
to 20 test images. The table fixes the test images, so a comparison's splits differ only in their
codebooks and the SVM's order.
"""

import csv
import random
import sys
from pathlib import Path

SIZES = (30, 10, 3)

if __name__ == "__main__":
    table = csv.writer(sys.stdout)
    table.writerow(["path", "label", "split"])
    for number, folder in enumerate(sorted(Path(sys.argv[1]).resolve().iterdir())):
        paths = sorted(folder.glob("*.jpg"))
        random.Random(number).shuffle(paths)
        size = SIZES[number % len(SIZES)]
        table.writerows([path, folder.name, "train"] for path in paths[:size])
        table.writerows([path, folder.name, "test"] for path in paths[size : size + 20])
