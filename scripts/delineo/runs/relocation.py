"""Identifies the inputs of an earlier run after they, the output directory or both were moved or copied."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath

from delineo.runs.digests import compute_file_digest, read_file_stamp
from delineo.runs.input_files import InputFile
from delineo.runs.records import FileRecord


def compute_relative_path(path: Path | str, output_directory: Path) -> str | None:
    """`path` relative to the resolved `output_directory`, with forward slashes. None on another Windows drive."""
    try:
        return os.path.relpath(path, output_directory).replace(os.sep, "/")
    except ValueError:
        return None


def list_locations(path: str, relative_path: str | None, output_directory: Path) -> list[Path]:
    """Where a recorded path may be now. `output_directory` must be resolved.

    Without a relative path, as in format 1, the ends of `path` are tried beside the output directory.
    """
    if relative_path:
        return [Path(os.path.normpath(output_directory / relative_path)), Path(path)]
    parts = PurePosixPath(path.replace("\\", "/")).parts
    return [*(output_directory.parent.joinpath(*parts[start:]) for start in range(1, len(parts) - 1)), Path(path)]


def locate_input(record: FileRecord, output_directory: Path, inputs: Path | None = None) -> Path | None:
    """The path of a file with the recorded content, if there is one. `inputs` is a further directory to search."""
    paths = list_locations(record.path, record.relative_path, output_directory)
    for path in [inputs / record.name, *paths] if inputs else paths:
        stamp = read_file_stamp(path)
        if stamp and (stamp == record.stamp or not record.digest or record.digest == _get_digest(path, stamp)):
            return path
    return None


def match_inputs(
    files: Sequence[InputFile], records: Sequence[FileRecord], output_directory: Path
) -> dict[str, FileRecord]:
    """The record of each input that an earlier run knew, by the input's path.

    Inputs match by their absolute path, then by their path from the output directory, then by base name and content.
    If any input matches, the others also match a record of the same name whose file is missing.
    """
    unmatched_records = {record.stem: record for record in records}
    unmatched_files = {file.path: file for file in files}
    matches = {}

    def add_match(path: str, record: FileRecord) -> None:
        if path in unmatched_files and record.stem in unmatched_records:
            matches[unmatched_files.pop(path).path] = unmatched_records.pop(record.stem)

    for record in records:
        add_match(record.path, record)
    for record in list(unmatched_records.values()):
        for path in list_locations(record.path, record.relative_path, output_directory):
            add_match(str(path), record)

    base_names = {PurePosixPath(record.name).name for record in unmatched_records.values()}
    paths_by_content = defaultdict(list)
    for file in unmatched_files.values():
        if (base_name := PurePosixPath(file.name).name) in base_names:
            paths_by_content[base_name, compute_file_digest(file.path)].append(file.path)
    for record in list(unmatched_records.values()) if paths_by_content else ():
        if digest := record.digest or compute_file_digest(record.path):
            for candidate_path in paths_by_content[PurePosixPath(record.name).name, digest]:
                add_match(candidate_path, record)

    paths_by_name = {file.name: file.path for file in unmatched_files.values()}
    has_matches = bool(matches)
    for record in list(unmatched_records.values()):
        if (has_matches or not record.digest) and record.name in paths_by_name and not Path(record.path).exists():
            add_match(paths_by_name[record.name], record)
    return matches


@lru_cache(maxsize=1024)
def _get_digest(path: Path, stamp: str) -> str | None:
    """`stamp` is only part of the cache key."""
    return compute_file_digest(path)
