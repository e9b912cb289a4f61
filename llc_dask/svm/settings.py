"""The `svm.*` settings. docs/settings.md explains them."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from ..options import Section, as_optional

# For one class to an image, and for several labels, which overlap and are often incomplete.
_USUAL_C, _USUAL_LOSS = (10.0, 2.0), ("hinge", "squares")


class Svm(Section):
    c: Annotated[float, Field(ge=1e-6, le=1e6)] | Literal["usual", "auto"] = "usual"
    loss: Literal["usual", "hinge", "squares"] = "usual"
    class_weights: Literal["equal", "none"] = "equal"
    most_weight: Annotated[int | None, BeforeValidator(as_optional)] = Field(None, ge=1)
    shards: Annotated[int, Field(ge=1, le=4096)] | Literal["auto"] = "auto"

    def suited_to(self, *, is_multilabel: bool) -> Self:
        """With the task's values in place of "usual"."""
        usual = {"c": _USUAL_C[is_multilabel], "loss": _USUAL_LOSS[is_multilabel]}
        return self.model_copy(
            update={k: v for k, v in usual.items() if getattr(self, k) == "usual"}
        )

    @property
    def candidates(self) -> list[float]:
        """The values of C to choose from. A tie goes to the earlier."""
        usual = _USUAL_C[0] if isinstance(self.c, str) else self.c
        return [usual, usual / 10, usual * 10, usual / 100]
