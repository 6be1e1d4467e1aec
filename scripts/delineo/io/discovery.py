"""Finds the images in files and directorys, and gives each a unique name."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from delineo.core.errors import InputError
from delineo.io.formats import detect_file_format
from delineo.io.names import describe_unsupported_format, get_image_stem, has_image_suffix, normalise_file_name

_SYSTEM_FILE_NAMES = {"dicomdir", "thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"}
_LABEL_SUFFIX = "_annotation"


@dataclass(frozen=True)
class ImageFile:
    """One file to read."""

    path: Path
    name: str
    """Its POSIX path below the input directory, unique across all inputs."""


@dataclass(frozen=True)
class DiscoveryResult:
    """The images, in order, and the names of the skipped files."""

    images: list[ImageFile]
    skipped: list[str]


def find_images(inputs: Sequence[Path], *, exclude: Path | None = None) -> DiscoveryResult:
    """Collect the files in `inputs`, and the images below the directories in `inputs` but outside `exclude`.

    A file in `inputs`, or with an image suffix, is included even if it is unreadable, so that it fails visibly.
    Where two inputs hold the same name, all their names are prefixed with the directories that distinguish them.
    """
    visited_directories = {exclude.resolve()} if exclude else set()
    collected_paths: set[Path] = set()
    groups: list[tuple[Path, list[tuple[Path, str]]]] = []
    skipped: list[str] = []
    for input_path in inputs:
        if input_path.is_dir():
            root, files = input_path, list(_walk_directory(input_path, visited_directories, skipped))
        elif input_path.exists():
            root, files = input_path.parent, [(input_path, input_path.name)]
        else:
            raise InputError(f"There is no file or directory {str(input_path)!r}.")
        real_root = root.resolve()
        files = [(path, name) for path, name in files if real_root / name not in collected_paths]
        collected_paths.update(real_root / name for _, name in files)
        groups.append((real_root, files))
    paths = [path for _, files in groups for path, _ in files]
    names = _create_unique_names(groups)
    return DiscoveryResult(list(map(ImageFile, paths, names)), skipped)


def _walk_directory(root: Path, visited_directories: set[Path], skipped: list[str]) -> Iterator[tuple[Path, str]]:
    """Each image below `root` with its relative name. No directory is entered twice, which ends link cycles."""
    visited_directories.add(root.resolve())
    pending = [(root, "")]
    while pending:
        directory, prefix = pending.pop()
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError:  # Yielded, so that an unreadable directory is reported as a failure.
            yield directory, prefix.rstrip("/") or directory.name
            continue
        stems = {normalise_file_name(get_image_stem(entry.name)) for entry in entries if has_image_suffix(entry.name)}
        subdirectories = []
        for entry in entries:
            path, name = directory / entry.name, prefix + entry.name
            if entry.name.startswith(".") or normalise_file_name(entry.name) in _SYSTEM_FILE_NAMES:
                skipped.append(name)
            elif path.is_dir():
                subdirectories.append((path, name + "/"))
            elif _is_image(path) and not _is_label(entry.name, stems):
                yield path, name
            else:
                skipped.append(name)
        unvisited = []
        for path, name in sorted(subdirectories, key=lambda item: item[0].is_symlink()):
            if (real_path := path.resolve()) not in visited_directories:
                visited_directories.add(real_path)
                unvisited.append((path, name))
        pending += reversed(unvisited)


def _is_image(path: Path) -> bool:
    has_known_suffix = has_image_suffix(path.name) or describe_unsupported_format(path.name) is not None
    if not path.is_file():  # A broken link fails visibly; a pipe would block its reader.
        return has_known_suffix and not path.exists()
    try:
        return has_known_suffix or detect_file_format(path) is not None
    except InputError:  # Unreadable: without a suffix it may be DICOM.
        return not path.suffix


def _is_label(name: str, stems: set[str]) -> bool:
    """HC18 stores the label of `X.png` beside it, as `X_Annotation.png`."""
    stem = normalise_file_name(get_image_stem(name))
    return stem.endswith(_LABEL_SUFFIX) and stem.removesuffix(_LABEL_SUFFIX) in stems


def _create_unique_names(groups: list[tuple[Path, list[tuple[Path, str]]]]) -> list[str]:
    """Prefix colliding names with successive components of their root's path, until all are unique."""
    depths = dict.fromkeys((root for root, _ in groups), 0)
    while True:
        rooted_names = [
            (root, "/".join((*root.parts[max(1, len(root.parts) - depths[root]) :], name)))
            for root, files in groups
            for _, name in files
        ]
        counts = Counter(name for _, name in rooted_names)
        colliding_roots = {root for root, name in rooted_names if counts[name] > 1 and depths[root] < len(root.parts)}
        if not colliding_roots:
            return [name for _, name in rooted_names]
        for root in colliding_roots:
            depths[root] += 1
