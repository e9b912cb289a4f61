"""What a run is asked to do, from flags, a job file or Python."""

import os
import re
import tomllib
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from .errors import UserError
from .options import Section, as_typed, flatten, suggestion
from .storage.location import Location

if TYPE_CHECKING:
    from .method.model import Model
    from .method.settings import Settings
    from .splitting.splits import Protocol

PathOrUrl = Annotated[
    str,
    BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value),
]
VARIABLE_OPTIONS = {"train_per_class", "preset"}  # that `compare` can vary like settings
_OF_TRAINING = {"train", "test", "train_per_class", "test_per_class", "test_fraction", "splits"}
_OF_TRAINING |= {"folds", "preset", "codebook", "set"}
# A flag replaces the job file's rivals of it too, or the two could not be combined.
_RIVALS = {
    "train_per_class": ["test_fraction", "folds"],
    "test_per_class": ["folds"],
    "test_fraction": ["train_per_class", "test_per_class", "test", "folds"],
    "test": ["test_fraction", "folds"],
    "folds": ["train_per_class", "test_per_class", "test_fraction", "test", "splits"],
    "splits": ["folds"],
    "workers": ["scheduler"],
    "scheduler": ["workers"],
}


class Options(Section):
    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Check the options, naming the first that is wrong."""
        for name in options.keys() - cls.model_fields.keys():
            raise UserError(f"There is no option {name}.{suggestion(name, cls.model_fields)}")
        if options.get("train") and "images" not in options:
            options = {**options, "images": options["train"]}
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ")
            if not problem["loc"]:
                raise UserError(f"{reason}.") from None
            flag = _flag(str(problem["loc"][0]))
            if problem["type"] == "missing":
                raise UserError(f"{flag} is missing. Give it here or in a job file.") from None
            raise UserError(f"{flag} cannot be {problem['input']!r}: {reason.lower()}.") from None


class Job(Options):
    images: PathOrUrl
    out: PathOrUrl
    train: PathOrUrl | None = None
    test: PathOrUrl | None = None
    boxes: Literal["regions", "labels"] | None = None
    label_separator: str | None = Field(None, min_length=1)
    train_per_class: int | None = Field(None, ge=1)
    test_per_class: int | None = Field(None, ge=1)
    test_fraction: float | None = Field(None, ge=0, lt=1)
    splits: int = Field(1, ge=1, le=100)
    folds: int | None = Field(None, ge=2, le=100)
    group: str | None = None
    ignore_copies: bool = False
    seed: int = Field(0, ge=0)
    preset: str = "default"
    codebook: PathOrUrl | None = None
    cache: PathOrUrl | None = None
    workers: int | None = Field(None, ge=1)
    scheduler: PathOrUrl | None = None
    allow_lost_images: bool = False
    min_accuracy: float | None = Field(None, ge=0, le=1)
    set: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for name in ("images", "out"):
            if not getattr(self, name).strip():
                raise ValueError(f"{_flag(name)} is empty")
        given = self.model_dump(exclude_defaults=True)
        for name, rivals in _RIVALS.items():
            for rival in rivals:
                if name in given and rival in given:
                    raise ValueError(f"{_flag(name)} and {_flag(rival)} cannot be combined")
        if self.min_accuracy is not None and self.test_fraction == 0:
            raise ValueError("--min-accuracy needs test images, so --test-fraction cannot be 0")
        try:
            re.compile(self.group or "")
        except re.error as error:
            raise ValueError(f"--group is not a regular expression: {error}") from None
        return self

    @property
    def cache_folder(self) -> Location:
        return Location.of(self.cache) if self.cache else Location.of(self.out) / "cache"

    @cached_property
    def settings(self) -> "Settings":
        from .overrides import resolve  # It loads the kernels, which can wait until workers start.

        return resolve(self.preset, self.set)

    @property
    def sources(self) -> list[str]:
        """Everything that names images."""
        return [source for source in (self.images, self.train, self.test) if source]

    @property
    def protocol(self) -> "Protocol":
        from .splitting.splits import Protocol

        named = self.model_dump(include=set(Protocol._fields))
        return Protocol(**named, allow_lost=self.allow_lost_images)

    @property
    def models(self) -> int:
        """How many are trained: one for each split, or for each fold and one on all."""
        return self.folds + 1 if self.folds else self.splits

    @property
    def fixes_c(self) -> bool:
        """Whether the user gave the SVM's C, which a validation side then leaves alone."""
        return flatten(self.set).get("svm.c", "auto") not in ("auto", "usual")

    def changed(self, changes: Mapping[str, str]) -> "Job":
        """The same job, with other values for some settings or `VARIABLE_OPTIONS`."""
        options = {key: value for key, value in changes.items() if key in VARIABLE_OPTIONS}
        settings = {key: value for key, value in changes.items() if key not in VARIABLE_OPTIONS}
        return Job.of(self.model_dump() | options | {"set": self.set | settings})

    def command(self, name: str = "run") -> list[str]:
        """The arguments that repeat this job."""
        words = ["llc-dask", name, self.images]
        for option, value in self.model_dump(
            exclude={"images", "set", "model"}, exclude_defaults=True
        ).items():
            words += [_flag(option)] if value is True else [_flag(option), str(value)]
        for key, value in flatten(self.set).items():
            words += ["--set", f"{key}={as_typed(value)}"]
        return words


class Evaluation(Job):
    """A job whose model is given."""

    model: PathOrUrl

    @model_validator(mode="after")
    def _check_nothing_is_trained(self) -> Self:
        for name in sorted(_OF_TRAINING & self.model_dump(exclude_defaults=True).keys()):
            raise ValueError(f"evaluate trains nothing, so it takes no {_flag(name)}")
        return self

    @cached_property
    def saved(self) -> "Model":
        from .formats.model_file import load_model

        return load_model(self.model)

    @cached_property
    def settings(self) -> "Settings":
        return self.saved.settings

    @property
    def protocol(self) -> "Protocol":
        head = self.saved.classifier
        return super().protocol._replace(trained=head.classes, is_multilabel=head.is_multilabel)

    def command(self, name: str = "evaluate") -> list[str]:
        program, _, *words = super().command()
        return [program, name, self.model, *words]


class Prediction(Options):
    """The options of `predict`."""

    model: PathOrUrl
    images: Annotated[
        list[PathOrUrl], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
    ] = Field(min_length=1)
    out: PathOrUrl | None = None
    update: bool = False
    top: int = Field(1, ge=1)
    min_probability: float = Field(0, ge=0, le=1)
    max_novelty: float | None = Field(None, ge=0, le=1)
    sort_into: PathOrUrl | None = None
    tile: int | None = Field(None, ge=1)
    stride: int | None = Field(None, ge=1)
    workers: int | None = Field(None, ge=1)
    scheduler: PathOrUrl | None = None


def merge_options(job_file: str | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a job file, overruled by those flags that were given."""
    options = _read_job_file(job_file) if job_file else {}
    given = {name: value for name, value in flags.items() if value is not None}
    for name in given:
        for rival in _RIVALS.get(name, []):
            options.pop(rival, None)
    changes = options.pop("set", {}) | flatten(given.pop("set", {}))
    return options | given | ({"set": changes} if changes else {})


def _read_job_file(path: str) -> dict[str, Any]:
    try:
        table = tomllib.loads(Location.of(path).read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read the job file {path}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise UserError(f"The job file {path} is not UTF-8. Save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"The job file {path} is not valid TOML: {error}. "
            r"Text needs quotes, and a Windows path single ones: 'C:\photos'."
        ) from None
    options: dict[str, Any] = {}
    changes: dict[str, Any] = {}
    for name, value in table.items():
        if name == "set" and isinstance(value, dict):
            changes |= flatten(value)
        elif name == "set":
            raise UserError(f"In {path}, set must be a table of settings.")
        elif name != "vary" and isinstance(value, dict):
            changes |= flatten({name: value})
        elif isinstance(value, str) and not set(value).isdisjoint("\b\t\n\f\r"):
            raise UserError(
                f"In {path}, a backslash in {name} was read as an escape. "
                r"Put a Windows path in single quotes: 'C:\photos'."
            )
        else:
            options[name.replace("-", "_")] = value
    return {"set": changes} | options


def _flag(name: str) -> str:
    return name.upper() if name in ("images", "model") else "--" + name.replace("_", "-")
