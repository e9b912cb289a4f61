"""The job: its stages, in order."""

from collections.abc import Mapping, Sequence

from .cluster.workers import Workers
from .images.catalogue import Catalogue
from .images.survey import Survey, remarks, shrinking
from .job import Job
from .method.encoder import ChannelEncoder, Codebook
from .method.model import Model
from .report.outcome import Outcome, SplitOutcome, StageRecord
from .stages.codebook import get_ready_to_learn, learn_codebooks
from .stages.describe import describe_images
from .stages.encode import encode_images
from .stages.evaluate import evaluate_split
from .stages.partitions import Workspace, partition_images
from .stages.sizing import check_disk, check_room_to_encode
from .stages.split import draw_experiments
from .stages.train import train_classifiers
from .storage.location import Location

STAGES = ("catalogue", "describe", "split", "codebook", "encode", "train", "evaluate")


def run_stages(
    job: Job, images: Catalogue, cache: Location, workers: Workers, given: Sequence[Codebook] = ()
) -> Outcome:
    """Run the job on `images`. `given` codebooks, one a channel, replace learned ones."""
    space = Workspace(cache, job.settings)
    partitions = partition_images(images.images, space.settings)
    if not given:
        get_ready_to_learn(workers, space)
    check_disk(workers, space, partitions, job)

    with workers.stage("describe"):
        described = describe_images(workers, space, partitions)

    with workers.stage("split"):
        experiments = draw_experiments(job, [*images.images, *images.lost], described)

    if altered := [partition for experiment in experiments for partition in experiment.altered]:
        with workers.stage("describe"):
            describe_images(workers, space, altered)

    with workers.stage("codebook"):
        if given:
            encoders = [tuple(map(ChannelEncoder, space.settings.channels.values(), given))]
            encoders *= len(experiments)
        else:
            encoders = learn_codebooks(workers, space, experiments)

    with workers.stage("encode"):
        check_room_to_encode(space, experiments, encoders)
        for number in workers.parts(len(experiments)):
            encode_images(workers, space, experiments[number], encoders[number])

    with workers.stage("train"):
        trained = train_classifiers(workers, space, experiments, encoders)

    with workers.stage("evaluate"):
        splits = [evaluate_split(workers, space, trained[n]) for n in workers.parts(len(trained))]
        (classifier,) = workers.call([trained[0].training.classifier])

    return Outcome(
        job=job,
        splits=splits,
        model=Model(
            splits[0].classes, space.settings, encoders[0], classifier, experiments[0].ranges
        ),
        stages=[_record(name, workers) for name in STAGES],
        unreadable=dict(images.unreadable) | described.unreadable,
        ignored=images.ignored,
        notes=images.notes + _notes(job, splits, described.surveys),
    )


def _record(name: str, workers: Workers) -> StageRecord:
    entries = [entry for (stage, _), entry in workers.ledger.items() if stage == name]
    computed = sum(entry.computed for entry in entries)
    work = round(sum(entry.seconds for entry in entries), 3)
    seconds = round(workers.seconds.get(name, 0), 3)
    return StageRecord(name, seconds, computed, len(entries) - computed, work)


def _notes(
    job: Job, splits: Sequence[SplitOutcome], surveys: Mapping[str, Survey]
) -> tuple[str, ...]:
    longest_side = max(one.descriptor.longest_side for one in job.settings.channels.values())
    notes = remarks(surveys) + shrinking(surveys, longest_side)
    notes += [
        f"The training images have enough different descriptors for only {words} words."
        for words, channel in zip(splits[0].words, job.settings.channels.values(), strict=True)
        if words < channel.codebook.words and not job.codebook
    ]
    if not all(split.svm["converged"] for split in splits):
        notes.append("The SVM stopped before it had converged. Try a smaller svm.c.")
    return tuple(notes)
