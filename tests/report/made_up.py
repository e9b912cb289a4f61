"""Results that no run made, with whatever names and mistakes a test needs."""

import numpy as np

from llc_dask.datasets.files import ImageFile
from llc_dask.evaluation.mistakes import pictured_images
from llc_dask.evaluation.outcome import StageRecord
from llc_dask.evaluation.split_outcome import Prediction, SplitOutcome
from llc_dask.job import Job
from llc_dask.method.model import Embedding, Model
from llc_dask.report.notebook import Result
from llc_dask.report.page import PAGE, page_bytes
from llc_dask.report.pictures import THUMBNAIL_PX, Illustrations, Vocabulary, Word, jpeg
from llc_dask.splitting.relations import Relations
from llc_dask.storage.location import Location
from llc_dask.svm.head import Head


def outcome_of(classes, confusion, **options):
    """An outcome whose splits all have this confusion matrix. Later mistakes score higher."""
    job = Job.of({"images": "photos", "out": "out", "preset": "llc"} | options)
    nowhere = Location.of("nowhere")

    def prediction(label, predicted, number):
        image = ImageFile(f"{label}/{number}.png", nowhere, label, 1, "")
        return Prediction(image, predicted, number / 10, 1 - 0.5 / (number + 2))

    cells = [cell for cell in np.argwhere(confusion) for _ in range(confusion[cell[0]][cell[1]])]
    test = [prediction(classes[row], classes[column], n) for n, (row, column) in enumerate(cells)]
    train = [prediction(name, name, -1) for name in classes]
    scores = np.eye(len(classes))[[column for _, column in cells]]
    svm = {"c": 10.0, "converged": True, "objective": [9.0, 4.0], "gap": [0.8, 0.0]}
    splits = [
        SplitOutcome(tuple(classes), test, train, scores, (), 0, [32], svm, None)
    ] * job.splits
    model = Model(Embedding(job.settings, (), (), {}), Head(tuple(classes), None, None))
    unreadable = {f"{classes[0]}/bad.png": "the file is empty"}
    return Result(
        job, splits, model, [StageRecord("describe", 1.0)], unreadable, 0, (), Relations()
    )


def write_page(outcome, folder):
    """With pictures of noise, which are the largest that JPEG makes."""
    noise = np.random.default_rng(0).integers(0, 256, (THUMBNAIL_PX, THUMBNAIL_PX, 3), np.uint8)
    thumbnails = dict.fromkeys((image.path for image in pictured_images(outcome)), jpeg(noise))
    words = [Word(number, jpeg(noise[:32]), 5) for number in range(24)]
    pictures = Illustrations(thumbnails, [Vocabulary(list(range(4096)), words)], 64)
    (folder / PAGE).write_bytes(page_bytes(outcome, pictures))
    return folder / "report.html"
