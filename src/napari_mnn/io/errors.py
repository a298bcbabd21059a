"""How readers refuse a file, or say that they give less than it promises."""

import warnings
from pathlib import Path


class BadFileError(ValueError):
    """A file cannot be read as an image, and the message says why."""


class FileWarning(UserWarning):
    """A file was read, but part of it is absent or was left out, and the message says which."""


def warn(message: str) -> None:
    """Issue a `FileWarning`."""
    warnings.warn(message, FileWarning, stacklevel=2)


def check_length(path: Path, needed: int, hint: str = "") -> None:
    """Refuse a file that is shorter than its header says."""
    if (size := path.stat().st_size) < needed:
        raise BadFileError(
            f"{path.name} is truncated, or its header is wrong: the header calls for {needed:,} "
            f"bytes and the file has {size:,}. Copy the file again, or correct the header.{hint}"
        )
