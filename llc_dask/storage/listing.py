"""What a look at storage returns."""

from dataclasses import dataclass, field
from typing import NamedTuple


class FileInfo(NamedTuple):
    """A file's size in bytes, and a token that changes when the file does."""

    size: int
    token: str


@dataclass
class Listing:
    """Everything below a folder, by POSIX path relative to it."""

    files: dict[str, FileInfo] = field(default_factory=dict)
    # Object stores know only the folders that someone made a placeholder for.
    folders: list[str] = field(default_factory=list)
    # Entries that cannot be looked into, such as broken links, each with the reason.
    problems: dict[str, str] = field(default_factory=dict)
    # What to ask an object store for next, while the listing is incomplete.
    next_page: str = ""

    def add_page(self, page: "Listing") -> None:
        self.files |= page.files
        self.folders += page.folders
        self.next_page = page.next_page
