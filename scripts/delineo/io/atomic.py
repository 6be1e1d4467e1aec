"""Writes files atomically: each is either complete or unchanged."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2s
from os import fsencode
from pathlib import Path

from delineo.core.errors import DelineoError


class FileLockedError(DelineoError, PermissionError):
    """A file that cannot be replaced, as on Windows while a spreadsheet program has it open."""


@contextmanager
def create_atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path beside `path`, which replaces `path` if the block succeeds.

    Missing directories are created. The temporary name has the suffix of `path`, for writers that select a format by
    it. It is deterministic, so the next run overwrites what a killed process left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # A digest and the last 32 characters: at most 154 bytes, however long the name is.
    digest = blake2s(fsencode(path.name), digest_size=8).hexdigest()
    temporary_path = path.with_name(f".partial-{digest}-{path.name[-32:]}")
    try:
        yield temporary_path
        try:
            temporary_path.replace(path)
        except PermissionError:
            raise FileLockedError(
                f"{path} cannot be replaced. If another program has it open, close it there and try again."
            ) from None
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the content of `path` with `data`, or leave `path` unchanged."""
    with create_atomic_path(path) as temporary_path:
        temporary_path.write_bytes(data)
