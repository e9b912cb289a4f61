"""The job: its stages, in order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from .cache.partitions import Workspace, by_path_hash, store_partitions
from .cache.pictures import Described
from .cluster.workers import Workers
from .images.catalogue import Catalogue
from .images.survey import remarks, shrinking
from .job import Job
from .method.codebook import Codebook
from .method.model import Embedding, Model
from .report.outcome import Outcome, SplitOutcome, StageRecord
from .stages.codebook import get_ready_to_learn, learn_codebooks
from .stages.describe import describe_images
from .stages.encode import encode_images, features_of
from .stages.evaluate import evaluate_split
from .stages.illustrate import illustrate
from .stages.sizing import check_room, check_room_to_encode
from .stages.split import draw_experiments
from .stages.train import train_heads
from .storage.location import Location

STAGES = ("catalogue", "describe", "split", "codebook", "encode", "train", "evaluate")


def run_stages(
    job: Job,
    images: Catalogue,
    cache: Location,
    workers: Workers,
    given: Sequence[Codebook] = (),
    *,
    illustrated: bool = False,
) -> Outcome:
    """Run the job on `images`. `given` codebooks, one a channel, replace learned ones."""
    settings = job.settings
    space = Workspace(cache, settings, keeps_descriptors=settings.cache.descriptors == "store")
    if not given:
        get_ready_to_learn(workers, space)
    groups = by_path_hash(images.images)
    partitions = store_partitions(groups, cache)
    check_room(workers, space, job, images.images, partitions[0])

    with workers.stage("describe"):
        described = Described(groups, describe_images(workers, space, partitions))

    with workers.stage("split"):
        experiments = draw_experiments(job, [*images.images, *images.lost], described)

    with workers.stage("codebook"):
        learned = [] if given else learn_codebooks(workers, space, experiments)
        embeddings = [
            Embedding.of(settings, given or learned[number], experiment.ranges)
            for number, experiment in enumerate(experiments)
        ]

    with workers.stage("encode"):
        features = list(map(partial(features_of, space), experiments, embeddings))
        check_room_to_encode(cache, features)
        for number in workers.parts(len(features)):
            encode_images(workers, features[number])

    with workers.stage("train"):
        trained = train_heads(workers, space, experiments, embeddings)

    with workers.stage("evaluate"):
        parts = workers.parts(len(trained))
        splits = [evaluate_split(workers, experiments[n], *trained[n]) for n in parts]
        first, _ = trained[0]
        model = Model(first.features.embedding, *workers.call([first.head]))

    outcome = Outcome(
        job=job,
        splits=splits,
        model=model,
        stages=[_record(name, workers) for name in STAGES],
        unreadable=dict(images.unreadable) | described.unreadable,
        ignored=images.ignored,
        notes=images.notes + _notes(job, splits, described),
    )
    return (
        replace(outcome, pictures=illustrate(workers, cache, outcome)) if illustrated else outcome
    )


def _record(name: str, workers: Workers) -> StageRecord:
    entries = [entry for (stage, _), entry in workers.ledger.items() if stage == name]
    computed = sum(entry.computed for entry in entries)
    work = round(sum(entry.seconds for entry in entries), 3)
    seconds = round(workers.seconds.get(name, 0), 3)
    return StageRecord(name, seconds, computed, len(entries) - computed, work)


def _notes(job: Job, splits: Sequence[SplitOutcome], described: Described) -> tuple[str, ...]:
    longest_side = max(decoding.longest_side for decoding in job.settings.decodings)
    notes = remarks(described.surveys) + shrinking(described.surveys, longest_side)
    notes += [
        f"The training images have enough different descriptors for only {words} words."
        for words, channel in zip(splits[0].words, job.settings.channels.values(), strict=True)
        if words < channel.codebook.words and not job.codebook
    ]
    if not all(split.svm["converged"] for split in splits):
        notes.append("The SVM stopped before it had converged. Try a smaller svm.c.")
    return tuple(dict.fromkeys(notes))
