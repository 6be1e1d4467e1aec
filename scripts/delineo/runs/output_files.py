"""Replaces and removes output files. Content that Delineo did not write is first moved to a backup."""

import errno
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from delineo.io.atomic import write_atomically
from delineo.runs import layout
from delineo.runs.backups import move_to_backup
from delineo.runs.digests import compute_digest, compute_file_digest
from delineo.runs.result_database import OutputOwner, ResultDatabase

log = logging.getLogger(__name__)


def write_output(output_directory: Path, name: str, data: bytes, previous_digest: str | None = None) -> str:
    """Write the output `name` and return its digest. An existing file is backed up unless it has `previous_digest`."""
    digest = compute_digest(data)
    if _prepare_replacement(output_directory, name, previous_digest, digest):
        write_atomically(output_directory / name, data)
    return digest


def is_fatal_output_error(error: Exception) -> bool:
    """Whether writes to every other name would fail too, as on a full disk."""
    name_errors = (errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EINVAL)
    return isinstance(error, OSError) and error.errno not in name_errors


def _prepare_replacement(output_directory: Path, name: str, previous_digest: str | None, digest: str | None) -> bool:
    """Back up an edited file, and return False if it already has the content `digest`."""
    path = layout.get_output_path(output_directory, name)
    if not path.is_file():
        return True
    current_digest = compute_file_digest(path)
    if current_digest and current_digest == digest:
        return False
    is_edited = not current_digest or current_digest != previous_digest
    if is_edited and (backup_path := move_to_backup(output_directory, name)):
        log.warning("%r may have been edited, so it is kept as %r.", name, str(backup_path))
    return True


class OutputFiles:
    """The files of an output directory, with the digests that its database records for them."""

    def __init__(self, directory: Path, database: ResultDatabase) -> None:
        self.directory, self.database = directory, database

    def write_file(self, name: str, data: bytes, owner: OutputOwner) -> None:
        digest = write_output(self.directory, name, data, self.database.get_output_digest(name))
        self.database.record_outputs(owner, {name: digest})

    @contextmanager
    def stage_file(self, name: str, owner: OutputOwner) -> Iterator[Path]:
        """Yield a temporary path to write to, which becomes the output `name` if the block succeeds."""
        with self._create_staging_path(name) as staging_path:
            yield staging_path
            self._install_file(staging_path, name, owner)

    @contextmanager
    def stage_summary(self, name: str) -> Iterator[Path]:
        """Like `stage_file`, for a table or the report. If a spreadsheet locks `name`, its fallback name is used."""
        fallback_name = layout.get_fallback_name(name)
        with self._create_staging_path(name) as staging_path:
            yield staging_path
            try:
                self._install_file(staging_path, name, OutputOwner())
            except PermissionError:
                if not self.database.get_output_digest(fallback_name):
                    log.warning(
                        "%s is locked by another program, so the current results are written to %s. "
                        "Close it, and repeat the command to update it.",
                        name,
                        fallback_name,
                    )
                with suppress(PermissionError):  # The fallback is locked too.
                    self._install_file(staging_path, fallback_name, OutputOwner())
                self.database.mark_stale("summaries")
            else:
                if self.database.get_output_digest(fallback_name):
                    with suppress(PermissionError):
                        self.remove_files([fallback_name])

    def remove_files(self, names: Iterable[str], *, always_back_up: bool = False) -> None:
        for name in names:
            if (path := layout.get_output_path(self.directory, name)).is_file():
                if always_back_up:
                    move_to_backup(self.directory, name)
                else:
                    _prepare_replacement(self.directory, name, self.database.get_output_digest(name), None)
                    path.unlink(missing_ok=True)
            self.database.delete_output(name)

    def _install_file(self, staging_path: Path, name: str, owner: OutputOwner) -> None:
        path = self.directory / name
        digest, previous_digest = compute_file_digest(staging_path), self.database.get_output_digest(name)
        if digest == previous_digest and path.exists():  # Nothing is new, so any edit stays where it is.
            return
        if _prepare_replacement(self.directory, name, previous_digest, digest):
            path.parent.mkdir(parents=True, exist_ok=True)
            staging_path.replace(path)
        self.database.record_outputs(owner, {name: digest})

    @contextmanager
    def _create_staging_path(self, name: str) -> Iterator[Path]:
        path = layout.get_output_path(self.directory, name).with_name(
            layout.TEMPORARY_PREFIX + compute_digest(name.encode()) + Path(name).suffix
        )
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)
