"""The job: its stages, in order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .cluster.on_cluster import ClusterWorkers
from .datasets.catalogue import Catalogue
from .datasets.survey import shrinking
from .evaluation.outcome import Outcome, StageRecord
from .evaluation.split_outcome import SplitOutcome
from .job import Evaluation, Job
from .method.model import Embedding, Model
from .partitioned.features import Features
from .partitioned.partitions import by_path_hash, to_bag
from .partitioned.surveys import ImageSet
from .sizing.room import check_room
from .splitting.relations import Relations
from .splitting.splits import Split
from .stages import describe, encode, group_copies, learn_codebook, train
from .stages.evaluating import evaluate
from .stages.splitting import TRAIN, VALIDATION, Experiment, draw_experiments
from .stages.training import Classifier, Saved
from .storage.location import Location

STAGES = ("catalogue", "describe", "split", "codebook", "encode", "train", "evaluate")


class Start(NamedTuple):
    """What a job starts from."""

    job: Job
    images: Catalogue
    groups: Sequence[Sequence[str]]  # the paths of those that the user groups
    draft_split: Split  # of the listing alone
    cache: Location
    workers: ClusterWorkers


def _describe_and_split(start: Start) -> list[Experiment]:
    job, images, given_groups, draft_split, cache, workers = start
    check_room(workers, cache, job, draft_split, partitions := by_path_hash(images.images))

    with workers.stage("describe"):
        descriptors = describe(to_bag(partitions, cache), cache, settings=job.settings)

    with workers.stage("split"):
        descriptors = replace(descriptors, relations=Relations(given_groups))
        descriptors = descriptors if job.ignore_copies else group_copies(descriptors)
        return draw_experiments(job, descriptors, images.lost)


def encode_stages(start: Start) -> tuple[list[Experiment], list[Features]]:
    """Each split of the job, and its features."""
    job, workers, splits = start.job, start.workers, _describe_and_split(start)

    def codebook_of(split: Experiment) -> Embedding:
        return learn_codebook(split.rows[split.sides == TRAIN], seed=split.seed, words=job.codebook)

    def features_of(split: Experiment, codebook: Embedding) -> Features:
        return encode(split.rows, codebook, apart=split.sides)

    codebooks = _for_each_split(workers, "codebook", codebook_of, splits)
    return splits, _for_each_split(workers, "encode", features_of, splits, codebooks)


def run_stages(start: Start) -> Outcome:
    job, workers = start.job, start.workers
    splits, features = encode_stages(start)

    def classifier_of(split: Experiment, rows: Features) -> Classifier:
        validation = None if job.fixes_c else rows[split.sides == VALIDATION]
        return train(rows[split.sides == TRAIN], seed=split.seed, validation=validation)

    classifiers = _for_each_split(workers, "train", classifier_of, splits, features)
    tested = classifiers[: job.folds or job.splits]
    outcomes = _for_each_split(workers, "evaluate", evaluate, tested, features, splits)

    return _outcome(start, outcomes, classifiers[job.folds or 0].model, features[0])


def evaluate_stages(start: Start) -> Outcome:
    """The same stages, with a saved model in the place of those that learn."""
    assert isinstance(start.job, Evaluation)
    model, (split,), workers = start.job.saved, _describe_and_split(start), start.workers
    with workers.stage("encode"):
        features = encode(split.rows, model.embedding)
    with workers.stage("evaluate"):
        classifier = Classifier(model.embedding, Saved(model.classifier, model.key), {})
        outcome = evaluate(classifier, features, split)
    return _outcome(start, [outcome], model, features)


def _outcome(start: Start, outcomes: list[SplitOutcome], model: Model, rows: Features) -> Outcome:
    job, images, relations, image_set = start.job, start.images, rows.relations, rows.image_set
    return Outcome(
        job=job,
        splits=outcomes,
        model=model,
        stages=[_record(name, start.workers) for name in STAGES if name in start.workers.seconds],
        unreadable=dict(images.unreadable) | image_set.unreadable,
        ignored=images.ignored,
        notes=(*images.notes, *relations.notes(), *_notes(job, outcomes, image_set)),
        relations=relations,
    )


def _for_each_split(
    workers: ClusterWorkers, stage: str, function: Callable[..., Any], *columns: Sequence
) -> list[Any]:
    """One split's few k-means or SVMs cannot fill a cluster, so several go side by side."""
    with workers.stage(stage):
        inputs = list(zip(*columns, strict=False))
        return workers.each(lambda its: function(*its), inputs, at_once=workers.count() // 2)


def _record(name: str, workers: ClusterWorkers) -> StageRecord:
    entries = [entry for (stage, _), entry in workers.ledger.items() if stage == name]
    computed = sum(entry.computed for entry in entries)
    work = round(sum(entry.seconds for entry in entries), 3)
    seconds = round(workers.seconds.get(name, 0), 3)
    of_this_run = workers.work_and_span.get(name, (seconds, seconds))
    return StageRecord(name, seconds, computed, len(entries) - computed, work, *of_this_run)


def _notes(job: Job, splits: Sequence[SplitOutcome], described: ImageSet) -> tuple[str, ...]:
    longest_side = max(decoding.longest_side for decoding in job.settings.decodings)
    surveys = [survey for _, survey in described.readable()]
    notes = described.remarks() + shrinking(surveys, longest_side)
    notes += [
        f"The training images have enough different descriptors for only {words} words."
        for words, channel in zip(splits[0].words, job.settings.channels.values(), strict=True)
        if words < channel.codebook.words and splits[0].train and not job.codebook
    ]
    if splits[0].validation and "validation" in splits[0].svm:
        notes.append(
            f"C = {splits[0].svm['c']:g} was chosen on the {len(splits[0].validation):,} "
            "validation images."
        )
    if job.folds and any(one.image.side for one in splits[0].train):
        notes.append("--folds pools the images of the given split.")
    if not all(split.svm.get("converged", True) for split in splits):
        notes.append("The SVM stopped before it had converged. Try a smaller svm.c.")
    return tuple(dict.fromkeys(notes))
