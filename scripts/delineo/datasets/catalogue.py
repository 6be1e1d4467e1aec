"""Finds the labelled cases in a directory, in any supported layout."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from delineo.core.config import LabelValues
from delineo.core.errors import InputError
from delineo.datasets.cases import Case
from delineo.datasets.paired import find_paired_cases
from delineo.datasets.published import READERS, SUPERSEDED_BY
from delineo.datasets.splits import assign_patients


def find_cases(
    directory: Path,
    sets: Sequence[str],
    *,
    patient_pattern: str | None = None,
    label_values: LabelValues | None = None,
) -> tuple[list[Case], list[str]]:
    """The cases in `directory`, and an error for each file that is not paired.

    `directory` is one of the published `sets`, holds several of them by name, or is a user's own data. The keyword
    arguments apply to the last.
    """
    if not directory.is_dir():
        raise InputError(f"The data directory {directory} does not exist.")
    published = {name: READERS[name](directory) or READERS[name](directory / name) for name in sets}
    cases = [
        replace(case, source=name, patient=f"{name}/{case.patient}")
        for name in sets
        if not published.get(SUPERSEDED_BY.get(name, ""))
        for case in published[name]
    ]
    if cases:
        return cases, []
    if not ((directory / "images").is_dir() and (directory / "labels").is_dir()):
        alternatives = f", nor {' or '.join(sets)} as published" if sets else ""
        raise InputError(f"{directory} holds {'neither' if sets else 'no'} images/ and labels/{alternatives}.")
    cases, errors = find_paired_cases(directory, label_values)
    return assign_patients(cases, patient_pattern) if patient_pattern else cases, errors
