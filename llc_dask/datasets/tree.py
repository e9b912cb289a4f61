"""Images arranged by their folders, so that a layout is judged without going over every file."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from .files import ImageFile, some_of


@dataclass(eq=False)
class Folder:
    """A folder with images somewhere below it."""

    path: str  # ends in a slash, but for the root's, which is empty
    loose: list[ImageFile] = field(default_factory=list)
    children: dict[str, Folder] = field(default_factory=dict)

    @classmethod
    def of(cls, images: Iterable[ImageFile]) -> Folder:
        root = cls("")
        by_path = {"": root}
        for image in images:
            path = image.path[: image.path.rfind("/") + 1]
            if path not in by_path:
                folder = root
                for name in path.split("/")[:-1]:
                    if name not in folder.children:
                        folder.children[name] = cls(f"{folder.path}{name}/")
                    folder = folder.children[name]
                by_path[path] = folder
            by_path[path].loose.append(image)
        return root

    @property
    def name(self) -> str:
        return self.path[:-1].rpartition("/")[2]

    @property
    def size(self) -> int:
        return sum(len(folder.loose) for folder in self.walk())

    @property
    def is_nested(self) -> bool:
        """Whether most of its images are in subfolders."""
        return 2 * len(self.loose) < self.size

    def walk(self) -> Iterator[Folder]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def images(self) -> Iterator[ImageFile]:
        for folder in self.walk():
            yield from folder.loose

    def unwrapped(self, classes: Collection[str] = ()) -> Folder:
        """Go down through folders that only wrap other folders, and are none of `classes`."""
        if len(self.children) == 1:
            ((name, child),) = self.children.items()
            if name not in classes and child.is_nested:
                return child.unwrapped(classes)
        return self

    def class_names(self) -> set[str]:
        """The classes that it would hold, if it were a data set."""
        return set(self.unwrapped().children) if self.is_nested else set()


def counted(folders: Iterable[Folder]) -> str:
    """Folders and their numbers of images, for a message."""
    return some_of(sorted(f"{folder.path[:-1]} ({folder.size})" for folder in folders))
