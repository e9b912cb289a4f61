"""What `llc_dask.run` returns: an outcome that shows itself in a notebook."""

from dataclasses import fields
from typing import Self

from ..evaluation.outcome import TITLES, Outcome
from . import confusion
from .page import class_rows, protocol_in_words
from .rendering import render


class Result(Outcome):
    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        return cls(*(getattr(outcome, field.name) for field in fields(outcome)))

    def _repr_html_(self) -> str:
        return render(
            "notebook.html",
            outcome=self,
            titles=TITLES,
            protocol=protocol_in_words(self),
            rows=class_rows(self),
            confusion=confusion,
        )
