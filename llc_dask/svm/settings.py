"""The `svm.*` settings. docs/settings.md explains them."""

from typing import Annotated, Literal

from pydantic import Field

from ..options import Section

_USUAL_C = 10.0


class Svm(Section):
    c: Annotated[float, Field(ge=1e-6, le=1e6)] | Literal["auto"] = _USUAL_C
    loss: Literal["hinge", "squares"] = "hinge"
    class_weights: Literal["equal", "none"] = "equal"
    most_weight: int = Field(100_000, ge=1)
    shards: Annotated[int, Field(ge=1, le=4096)] | Literal["auto"] = "auto"

    @property
    def candidates(self) -> list[float]:
        """The values of C to choose from. A tie goes to the earlier."""
        usual = _USUAL_C if self.c == "auto" else self.c
        return [usual, usual / 10, usual * 10, usual / 100]
