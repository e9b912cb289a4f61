"""The file that marks a folder as one that we write into, and lists the results that are ours."""

from .location import Location

OUTPUT_MARKER = ".llc-dask"
_HEADING = "# llc-dask writes in this folder, and may replace these files:"


def our_files(folder: Location) -> list[str] | None:
    """The results that we wrote in `folder`; None if it has no marker."""
    try:
        return (folder / OUTPUT_MARKER).read_bytes().decode(errors="replace").splitlines()[1:]
    except FileNotFoundError:
        return None


def mark(folder: Location, names: list[str]) -> None:
    (folder / OUTPUT_MARKER).write_bytes("\n".join([_HEADING, *names, ""]).encode())
