"""Some of a job's images, in some order: what descriptors and features have a row for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..datasets.files import ImageFile
from ..datasets.survey import Survey
from ..datasets.targets import Targets
from ..decoding.depth import Ranges, shared_ranges
from ..method.augmentation import copies_by_class, transforms_of
from ..splitting.folds import in_runs, numbered
from ..splitting.relations import Relations, given_groups
from .partitions import Workspace
from .surveys import ImageSet, Rows

_FORMS = 8  # of an image, at the most: itself, and its augmented copies


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """Indexing by a slice, a mask or positions gives some of its rows."""

    workspace: Workspace
    image_set: ImageSet
    relations: Relations
    ids: np.ndarray  # of each row: its image's number and, below that, its transform's

    @classmethod
    def of(cls, workspace: Workspace, image_set: ImageSet, *more: Any) -> Self:
        """A row for each readable image."""
        ids = _FORMS * np.flatnonzero([isinstance(one, Survey) for one in image_set.findings])
        return cls(
            workspace, image_set, Relations(given_groups(image_set.images, None)), ids, *more
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} images>"

    def __getitem__(self, rows: Any) -> Self:
        if (ids := self.ids[rows]).ndim != 1:
            raise TypeError("Choose rows by a slice, a mask or a list of positions.")
        return replace(self, ids=ids)

    @property
    def numbers(self) -> np.ndarray:
        """Each row's image, by its number in the `image_set`."""
        return self.ids // _FORMS

    @property
    def transforms(self) -> np.ndarray:
        """Each row's transform, by its number in `transforms_of` the settings."""
        return self.ids % _FORMS

    @property
    def images(self) -> list[ImageFile]:
        """Each row's record, as in the bag."""
        return [self.image_set.images[number] for number in self.numbers.tolist()]

    @property
    def paths(self) -> np.ndarray:
        return np.array([image.path for image in self.images], object)

    @property
    def labels(self) -> np.ndarray:
        return np.array([image.label for image in self.images], object)

    @property
    def targets(self) -> Targets:
        return Targets.of_images(self.images)

    @property
    def sides(self) -> np.ndarray:
        """Each row's side, such as "train", where the images come with a split. Or else empty."""
        return np.array([image.side or "" for image in self.images], object)

    @property
    def groups(self) -> np.ndarray:
        """Rows with the same number are related, and must stay on one side of any split."""
        units, pairs = self.relations.units, enumerate(self.image_set.images)
        return numbered([units.get(image.path, number) for number, image in pairs])[self.numbers]

    @property
    def is_original(self) -> np.ndarray:
        """False for the copies that `augmented` adds."""
        return self.transforms == 0

    @property
    def is_blank(self) -> np.ndarray:
        return np.array([survey.is_blank for survey in self._surveys()], bool)

    @property
    def unreadable(self) -> dict[str, str]:
        """The images that have no row: the reason, by path."""
        return self.image_set.unreadable

    @property
    def ranges(self) -> Ranges:
        """Those that its deep images share."""
        return shared_ranges(survey.extent for survey in self._surveys() if survey.extent)

    def augmented(self) -> Self:
        """With the altered copies that the `augment` settings ask for, after each image."""
        copies = copies_by_class(labels := self.targets.names, self.workspace.settings.augment)
        counts = np.array([1 + copies[label] for label in labels], int)
        forms = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        return replace(self, ids=self.ids.repeat(counts) + forms)

    def by_partition(
        self, ranges: Ranges, apart: np.ndarray | None = None
    ) -> Iterator[tuple[Rows, np.ndarray]]:
        """Its distinct rows as tasks name them, with their ids. Those `apart` are never mixed."""
        ids, firsts = np.unique(self.ids, return_index=True)
        starts, transforms = self.image_set.starts, transforms_of(self.workspace.settings.augment)
        partitions = starts.searchsorted(ids // _FORMS, "right") - 1
        kinds = 0 * ids if apart is None else numbered(np.asarray(apart)[firsts].tolist())
        runs = (partitions * (kinds.max(initial=0) + 1) + kinds) * _FORMS + ids % _FORMS
        for run in in_runs(runs):
            partition, transform = partitions[run[0]], transforms[ids[run[0]] % _FORMS]
            positions = (ids[run] // _FORMS - starts[partition]).tolist()
            yield self.image_set.surveyed[partition].rows(positions, ranges, transform), ids[run]

    def places_in(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Where each row stands among the ids of some `runs`, one after another."""
        stored = np.concatenate([self.ids[:0], *runs])
        order = stored.argsort()
        return order[stored.searchsorted(self.ids, sorter=order)]

    def _surveys(self) -> Iterator[Any]:
        return (self.image_set.findings[number] for number in self.numbers.tolist())
