"""How readers refuse a file."""

from pathlib import Path


class BadFileError(ValueError):
    """A file cannot be read as an image, and the message says why."""


def check_length(path: Path, needed: int) -> None:
    """Refuse a file that is shorter than its header says."""
    if (size := path.stat().st_size) < needed:
        raise BadFileError(
            f"{path.name} is truncated, or its header is wrong: the header calls for {needed:,} "
            f"bytes and the file has {size:,}. Copy the file again, or correct the header."
        )
