"""Copies of edited outputs and of earlier results, in the output directory's `result_backups`."""

import filecmp
import shutil
from datetime import datetime
from itertools import count
from pathlib import Path

from delineo.runs import layout
from delineo.runs.result_database import ResultDatabase


def move_to_backup(output_directory: Path, name: str) -> Path | None:
    """Move the output `name` to a backup, and return its new path. If an equal backup exists, delete it instead."""
    path = output_directory / name
    for backup_directory in (output_directory / layout.BACKUPS).glob("*"):
        if (backup_directory / name).is_file() and filecmp.cmp(path, backup_directory / name, shallow=False):
            path.unlink()
            return None
    target = _create_backup_path(output_directory, name)
    target.parent.mkdir(parents=True, exist_ok=True)
    return path.rename(target)


def back_up_results(output_directory: Path, database: ResultDatabase) -> Path:
    """Copy all results to a new backup directory, which is itself an output directory, and return it."""
    backup_directory = _create_backup_path(output_directory, "")
    backup_directory.mkdir(parents=True)
    for name in set(database.get_note("claims")) - {layout.BACKUPS}:
        if (path := layout.get_output_path(output_directory, name)).is_dir():
            shutil.copytree(path, backup_directory / name, symlinks=True)
        elif path.exists():
            shutil.copy2(path, backup_directory / name)
    database.copy_to(backup_directory)
    return backup_directory


def _create_backup_path(output_directory: Path, name: str) -> Path:
    """An unused path for `name` in a directory that is named by the local time, to the minute."""
    prefix = f"{datetime.now():%Y-%m-%d_%H-%M}"
    directory_names = (f"{prefix}_{number}" if number > 1 else prefix for number in count(1))
    paths = (output_directory / layout.BACKUPS / directory_name / name for directory_name in directory_names)
    return next(path for path in paths if not path.exists())
