"""The memory that a job will need: batches are cut to budgets, and what cannot fit is refused."""

from ..errors import UserError
from ..formats.model_file import MAX_MODEL_BYTES
from ..method.settings import Channel, Settings
from ..progress import in_units
from ..svm.batches import BATCH_BYTES, KEPT_BYTES
from ..svm.shards import band_size, shard_count

LIBRARY_BYTES = 400 * 2**20  # what a worker takes before it has any data
_REMEDY = "Use fewer codebook.words or pooling.levels."


def check_model_fits(settings: Settings, classes: int) -> None:
    """Refuse a job whose model could not be loaded again."""
    size = 4 * classes * settings.feature_count + _graph_bytes(settings)
    if size > MAX_MODEL_BYTES * 0.99:
        raise UserError(
            f"{classes:,} classes of {settings.feature_count:,} features make a model of "
            f"{in_units(size)}, and the limit is 4 GB. {_REMEDY}"
        )


def check_memory(settings: Settings, classes: int, rows: int, limit: int, workers: int) -> None:
    """Refuse a job whose largest task cannot fit in a process that may use `limit` bytes."""
    held = LIBRARY_BYTES + 3 * _graph_bytes(settings)  # as sent, as parsed and as it runs
    learning = max(map(learning_bytes, settings.channels.values()))
    training = training_bytes(settings, classes, rows, workers)
    is_spread = shard_count(settings.svm, rows, settings.feature_count, classes) > 1
    for needed, task, remedy in [
        (training, "Training the SVM", _REMEDY + " More workers may help too." * is_spread),
        (learning, "Learning the words", "Lower codebook.sample or codebook.words."),
    ]:
        if held + needed > limit:
            raise UserError(
                f"{task} needs about {in_units(held + needed)} of memory, and a worker "
                f"has {in_units(limit)}. {remedy}"
            )


def training_bytes(settings: Settings, classes: int, rows: int, workers: int = 1) -> int:
    row = 4 * settings.feature_count
    if (shards := shard_count(settings.svm, rows, settings.feature_count, classes)) > 1:
        # Each shard's partial sum waits on its worker until it is added. It covers a band of
        # classes, of the final SVM and of the one that calibrates.
        band = band_size(classes, settings.feature_count)
        sums = -(-shards // max(workers, 1)) * 2 * band * row
        # The model in parts, whole and as stored; or else the sample for the sketch.
        return max(3 * classes * row, 2**29) + sums + KEPT_BYTES
    # The weights, the anchor's two, the result and its stored form.
    weights = 5 * classes * row
    # A batch is held as read, as normalised and as centred.
    batches = 3 * min(rows * row, max(BATCH_BYTES, row))
    duals_and_grams = 8 * rows * classes + min(1024 * rows, 2**27)
    return weights + batches + min(rows * settings.feature_bytes, KEPT_BYTES) + duals_and_grams


def learning_bytes(channel: Channel) -> int:
    """The sample as drawn, as joined, as floats and as k-means holds it."""
    row = 2 * channel.descriptor.dimension + 8 * channel.word_width
    return channel.codebook.sample * row + 2**26


def _graph_bytes(settings: Settings) -> int:
    return sum(map(len, settings.graphs.values()))
