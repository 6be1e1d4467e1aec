"""Matches the file names in a user's table to images, by their POSIX paths below the input directory."""

import re

from delineo.io.names import get_image_stem, normalise_file_name


def compute_stem_key(name: str) -> str:
    """A key that is equal for all names that can match each other."""
    return _normalise_name(get_image_stem(name.replace("\\", "/").rpartition("/")[2]))


def compute_match_score(listed_name: str, image_name: str) -> tuple[int, ...] | None:
    """How well two names with equal stem keys match; larger is better. None if their directories differ."""
    *listed_directories, listed_file = _normalise_name(listed_name).split("/")
    *directories, file = _normalise_name(image_name).split("/")
    if any(a != b for a, b in zip(reversed(listed_directories), reversed(directories), strict=False)):
        return None
    shared_depth = min(len(listed_directories), len(directories))
    return listed_name == image_name, shared_depth, listed_file == file, len(listed_directories) == shared_depth


def _normalise_name(name: str) -> str:
    """Remove the differences that copying a path into a table causes, such as non-breaking spaces."""
    return re.sub(r"\s+", " ", normalise_file_name(name)).replace("\\", "/").removeprefix("./")
