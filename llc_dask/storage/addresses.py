"""How paths and URLs are written, on every system. Nothing here touches storage."""

import os
import re

from ..errors import UserError

paths = os.path  # tests put Windows's rules here

_URL = re.compile(r"[A-Za-z][\w+.:-]+://")  # one letter would be a drive
_FILE_URL = re.compile(r"file://(?:localhost(?=/))?(.*)", re.IGNORECASE | re.DOTALL)
_DRIVE = re.compile(r"/?[A-Za-z]:")
_SECRET = re.compile(
    r"://[^/@\[]*:(?!\d+/)[^@]*@"  # user:password@host
    r"|^https?://[^/]*@"  # token@host
    r"|[?&](?!key=[^&]*\.(?:jpe?g|png|gif|bmp|tiff?|webp|heic|avif)(?:&|$))"  # names an image
    r"[\w-]*(secret|password|token|signature|credential|\bsig|key)[\w-]*=",
    re.IGNORECASE,
)


def is_url(text: str) -> bool:
    return "://" in text and bool(_URL.match(text))


def as_meant(typed: str) -> str:
    """The absolute path or the URL that a user means. A URL with a secret is refused."""
    if file_url := _FILE_URL.match(typed):
        typed = _path_of_file_url(file_url[1])
    if not is_url(typed):
        return paths.abspath(paths.expanduser(typed))
    if _SECRET.search(typed):
        raise UserError(
            "A URL must not hold a password, token or signature. "
            "For S3, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
        )
    protocol, _, rest = typed.partition("://")
    return f"{protocol.lower()}://{rest.rstrip('/')}"


def joined(folder: str, relative: str) -> str:
    """A POSIX path below a folder, spelt as `as_meant` would spell it."""
    separator = "/" if is_url(folder) else paths.sep
    return folder.removesuffix(separator) + separator + relative.replace("/", separator)


def parent_and_name(address: str) -> tuple[str, str]:
    """As `os.path.split`. A bucket or a host is its own parent, like the root of a disk."""
    if not is_url(address):
        return paths.split(address)
    parent, _, name = address.rpartition("/")
    return (address if address.count("/") == 2 else parent), name


def with_slashes(address: str) -> str:
    return address if is_url(address) else address.replace(paths.sep, "/")


def _path_of_file_url(rest: str) -> str:
    if paths.sep == "/":
        return rest
    if _DRIVE.match(rest):
        return rest.removeprefix("/")
    return rest if rest.startswith("/") else f"//{rest}"  # a server's share
