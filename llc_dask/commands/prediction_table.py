"""`predict --out`: the rows that an earlier table still holds, joined with the new ones."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..cache.blocks import Block
from ..datasets.files import ImageFile
from ..datasets.survey import BLANK
from ..errors import JobError, UserError
from ..formats.predictions import ORIGIN, SUFFIXES, Row, read_rows, table_bytes
from ..kernels.machine.threads import map_on
from ..method.model import Model
from ..storage.location import Location
from ..storage.outputs import check_suffix


@dataclass
class Table:
    """All that a worker needs to write the table. The lists have an entry for each image."""

    target: Location
    origin: Row  # the model's cells
    salt: str  # names all else that decides a row
    is_update: bool
    stamps: list[str] = field(default_factory=list)  # each changes whenever its rows might
    is_new: list[bool] = field(default_factory=list)
    others: dict[str, list] = field(default_factory=dict)  # the columns of an input table

    @classmethod
    def of(cls, target: Location, model: Model, salt: str, is_update: bool) -> "Table":
        check_suffix(target, "--out", *SUFFIXES)
        table = cls(target, {"model": model.id, "model_date": model.date or None}, salt, is_update)
        next(table._earlier() if is_update else read_rows(target), None)  # refused before any work
        return table

    def choose(
        self, images: Sequence[ImageFile], cells: dict[str, dict[str, Any]]
    ) -> list[ImageFile]:
        """Note all the images and their other `cells`, and return those that need scoring."""
        seen = Counter[str]()
        for image in images:
            seen[image.path] += 1  # one may be named twice
            facts = self.salt, image.path, seen[image.path], image.size, image.token, image.problem
            self.stamps.append(hashlib.sha256(ascii(facts).encode()).hexdigest()[:16])
        known = {row.get("stamp") for row in self._earlier()}
        self.is_new = [stamp not in known for stamp in self.stamps]
        headings = dict.fromkeys(heading for row in cells.values() for heading in row)
        self.others = {name: [cells.get(i.path, {}).get(name) for i in images] for name in headings}
        return [image for image, is_new in zip(images, self.is_new, strict=True) if is_new]

    def write(self, header: Sequence[str], parts: Sequence[Block], aside: Location) -> None:
        """Write the table `aside`, with the new images' rows from these `parts`."""
        rows = self._rows(header, parts)
        aside.write_bytes(table_bytes(self.target, [*header, *ORIGIN], rows, self.others))

    def _rows(self, header: Sequence[str], parts: Sequence[Block]) -> Iterator[tuple[int, Row]]:
        earlier, new = defaultdict(list), _rows_in(parts, self.target.requests_at_once)
        for row in self._earlier():
            earlier[row.get("stamp")].append(tuple(map(row.get, header)))
        for number, (stamp, is_new) in enumerate(zip(self.stamps, self.is_new, strict=True)):
            if not is_new and stamp not in earlier:
                raise JobError(f"{self.target} changed meanwhile. Run the command again.")
            kept = (dict(zip(header, cells, strict=True)) for cells in earlier.pop(stamp, ()))
            rows = next(new) if is_new else list(kept)
            # An image with no stamp is tried again next time.
            is_read = all(row.get("error") in (None, "", BLANK) for row in rows)
            last = self.origin | {"stamp": stamp if is_read else None}
            yield from ((number, row | last) for row in rows)

    def _earlier(self) -> Iterator[Row]:
        for row in read_rows(self.target) if self.is_update else ():
            if (model := row.get("model")) != self.origin["model"]:
                whose = f"is of the model {model}" if model else "does not name its model"
                raise UserError(
                    f"{self.target} {whose}, and this one is {self.origin['model']}. "
                    "Leave out --update to score every image again."
                )
            yield row


def _rows_in(parts: Sequence[Block], at_once: int) -> Iterator[list[Row]]:
    with map_on(at_once) as each:
        for facts in each(Block.facts, parts):
            yield from facts["rows"]
