"""Content digests, by which a file counts as changed, and the stamps that avoid recomputing them."""

import hashlib
from pathlib import Path


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def compute_file_digest(path: Path | str) -> str | None:
    """The `compute_digest` of a file's content, or None if it cannot be read."""
    try:
        with Path(path).open("rb", buffering=0) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return None


def read_file_stamp(path: Path | str) -> str | None:
    """The size and time stamps of a file, or None if it is missing. While they are equal, so is the content."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
