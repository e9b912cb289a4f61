"""The job: its stages, in order."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from .cluster.on_cluster import Workers
from .datasets.catalogue import Catalogue
from .datasets.survey import remarks, shrinking
from .evaluation.outcome import Outcome, SplitOutcome, StageRecord
from .job import Job
from .method.codebook import Codebook
from .method.model import Embedding, Model
from .partitioned.partitions import Workspace, by_path_hash, store_partitions
from .partitioned.reader import Described
from .sizing.disk import check_room, check_room_to_encode
from .splitting.relations import Relations
from .splitting.splits import Split
from .stages.codebook import get_ready_to_learn, learn_codebooks
from .stages.copies import find_relations
from .stages.describing import describe_images
from .stages.encoding import encode_images, features_of
from .stages.evaluating import evaluate_split
from .stages.splitting import Experiment, draw_experiments
from .storage.location import Location
from .svm.head_fitting import train_and_validate
from .svm.trainer import Trainer, trainers_for

STAGES = ("catalogue", "describe", "split", "codebook", "encode", "train", "evaluate")


class Start(NamedTuple):
    """What a job starts from."""

    job: Job
    images: Catalogue
    groups: Sequence[Sequence[str]]  # the paths of those that the user groups
    rehearsal: Split  # of the listing alone
    given: Sequence[Codebook]  # one for each channel, to replace learned ones
    cache: Location
    workers: Workers


class Encoded(NamedTuple):
    """The stages up to the features, done."""

    described: Described
    relations: Relations
    experiments: list[Experiment]
    trainers: list[Trainer]


def encode_stages(start: Start) -> Encoded:
    job, images, given_groups, rehearsal, given, cache, workers = start
    settings = job.settings
    space = Workspace(cache, settings, keeps_descriptors=settings.cache.descriptors == "store")
    if not given:
        get_ready_to_learn(workers, space)
    groups = by_path_hash(images.images)
    partitions = store_partitions(groups, cache)
    check_room(workers, space, job, rehearsal, len(images.images), partitions[0])

    with workers.stage("describe"):
        described = Described(groups, describe_images(workers, space, partitions))
    with workers.stage("split"):
        relations = Relations(given_groups)
        if not job.ignore_copies:
            relations = find_relations(workers, cache, described, given_groups)
        experiments = draw_experiments(job, [*images.images, *images.lost], described, relations)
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

        trainers = trainers_for(workers, space, experiments, embeddings, relations)
    return Encoded(described, relations, experiments, trainers)


def run_stages(start: Start) -> Outcome:
    job, images, workers = start.job, start.images, start.workers
    described, relations, experiments, trainers = encode_stages(start)
    with workers.stage("train"):
        trained = train_and_validate(workers, trainers, experiments, job.fixes_c)
    with workers.stage("evaluate"):
        parts = workers.parts(job.folds or job.splits)
        splits = [evaluate_split(workers, experiments[n], *trained[n]) for n in parts]
        saved = trained[job.folds or 0].trainer
        (head,) = workers.call([saved.head])
    return Outcome(
        job=job,
        splits=splits,
        model=Model(saved.features.embedding, head),
        stages=[_record(name, workers) for name in STAGES],
        unreadable=dict(images.unreadable) | described.unreadable,
        ignored=images.ignored,
        notes=(*images.notes, *relations.notes(), *_notes(job, splits, described)),
        relations=relations,
    )


def _record(name: str, workers: Workers) -> StageRecord:
    entries = [entry for (stage, _), entry in workers.ledger.items() if stage == name]
    computed = sum(entry.computed for entry in entries)
    work = round(sum(entry.seconds for entry in entries), 3)
    seconds = round(workers.seconds.get(name, 0), 3)
    of_this_run = workers.work_and_span.get(name, (seconds, seconds))
    return StageRecord(name, seconds, computed, len(entries) - computed, work, *of_this_run)


def _notes(job: Job, splits: Sequence[SplitOutcome], described: Described) -> tuple[str, ...]:
    longest_side = max(decoding.longest_side for decoding in job.settings.decodings)
    surveys = [survey for _, survey in described.readable()]
    notes = remarks(described.readable()) + shrinking(surveys, longest_side)
    notes += [
        f"The training images have enough different descriptors for only {words} words."
        for words, channel in zip(splits[0].words, job.settings.channels.values(), strict=True)
        if words < channel.codebook.words and not job.codebook
    ]
    if splits[0].validation and "validation" in splits[0].svm:
        notes.append(
            f"C = {splits[0].svm['c']:g} was chosen on the {len(splits[0].validation):,} "
            "validation images."
        )
    if job.folds and any(one.image.side for one in splits[0].train):
        notes.append("--folds pools the images of the given split.")
    if not all(split.svm["converged"] for split in splits):
        notes.append("The SVM stopped before it had converged. Try a smaller svm.c.")
    return tuple(dict.fromkeys(notes))
