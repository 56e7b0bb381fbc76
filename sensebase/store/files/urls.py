"""Places that are named by URL, reached through fsspec, and never shown with their credentials."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from sensebase.errors import InputError, SensebaseError

# A Path keeps only one of the two slashes, or none at its end. A single letter would be a drive.
_URL = re.compile(r"((?:\w+::)*[a-z][a-z0-9+]+):(?:/|$)(/?)(.*)", re.DOTALL | re.IGNORECASE)
_LOGIN = re.compile(r"^((?:https?://)(?=[^/]*@)|[^/]+//(?=[^/@]*:[^/]*@))[^/]*@", re.IGNORECASE)


def as_url(given: str | os.PathLike[str]) -> str | None:
    """The URL that a user typed, even if it has since been made a Path. None for a local path."""
    match = _URL.fullmatch(given.as_posix() if isinstance(given, PurePath) else os.fspath(given))
    if match is None:
        return None
    scheme, second_slash, rest = match.groups()
    if scheme.lower() == "file" and not second_slash:
        return f"file:///{rest}"
    return f"{scheme.lower()}://{rest}"


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def without_credentials(url: str) -> str:
    """Less any password, and on the web any user name or query, which may be a token."""
    url = _LOGIN.sub(r"\1", url)
    return re.split("[?#]", url)[0] if is_web(url) else url


def shown_place(given: str | os.PathLike[str]) -> str:
    """A path or a URL, as a message may name it."""
    url = as_url(given)
    return without_credentials(url) if url else os.fspath(given)


def refuse_credentials(url: str) -> str:
    """For a URL that will be kept or shown."""
    _refuse_malformed(url)
    if url != without_credentials(url):
        raise InputError(
            f"Give {without_credentials(url)} with no password or query. Credentials belong in "
            "the service's own variables or files, or in fsspec's configuration."
        )
    return url.rstrip("/")


def _refuse_malformed(url: str) -> None:
    # The inner links of a chain may hold credentials, so it is not quoted.
    if "::" in url:
        raise InputError("A chain of URLs with :: cannot be used. Give its last URL alone.")
    if url.rstrip("/").endswith(":"):
        raise InputError(f"{without_credentials(url)} names no bucket, host or folder.")


@contextmanager
def reaching(url: str, failure: type[SensebaseError] = InputError) -> Iterator[tuple[Any, str]]:
    """The URL's filesystem and its path there. What goes wrong in the block is raised as `failure`.

    A library's own message is left out, since it may quote a signed address or a header.
    """
    from fsspec.core import url_to_fs

    _refuse_malformed(url)
    shown = without_credentials(url)
    try:
        try:
            filesystem, path = url_to_fs(unquote(url) if url.startswith("file:") else url)
        except ImportError as error:
            advice = "pip install s3fs" if url.startswith("s3") else error
            raise failure(f"{shown} needs another package: {advice}") from None
        except ValueError:
            raise failure(f"fsspec knows no URLs that begin {url.partition(':')[0]}://.") from None
        # Listings are remembered for as long as the process lasts.
        filesystem.invalidate_cache()
        yield filesystem, path
    except SensebaseError:
        raise
    except FileNotFoundError:
        raise failure(f"Cannot find {shown}. Check the URL and your credentials.") from None
    except Exception as error:
        # Each filesystem has exceptions of its own, with no common root.
        number = getattr(error, "errno", 0)
        cause = os.strerror(number) if number in errno.errorcode else type(error).__name__
        raise failure(
            f"Cannot use {shown} ({cause}). Check the URL, the connection and your credentials."
        ) from None


def make_parent(filesystem: Any, path: str) -> None:
    """S3 has no folders to make, and there the same call would create a misspelt bucket."""
    if "s3" not in filesystem.protocol:
        filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
