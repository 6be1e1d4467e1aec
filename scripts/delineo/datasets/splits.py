"""Grouping cases by patient, and splitting the patients into training and validation."""

import re
from dataclasses import replace

import numpy as np

from delineo.core.errors import InputError
from delineo.datasets.cases import Case
from delineo.datasets.paired import raise_if_errors


def assign_patients(cases: list[Case], pattern: str) -> list[Case]:
    """Set each case's patient to the first group of `pattern`, or its whole match, in the file name."""
    try:
        matches = [(case, re.search(pattern, case.name)) for case in cases]
    except re.error as error:
        raise InputError(f"patient_pattern {pattern!r} is not a regular expression: {error}.") from None
    raise_if_errors([f"{case.name}: patient_pattern does not match" for case, match in matches if not match])
    return [replace(case, patient=match[min(match.re.groups, 1)]) for case, match in matches if match]


def split_cases(cases: list[Case], *, fraction: float, seed: int) -> list[Case]:
    """Assign `fraction` of the patients, and at least one, to validation, and the others to training."""
    patients = sorted({case.patient for case in cases})
    if len(patients) < 2:
        raise InputError(f"Training needs at least two patients, one of them for validation, but got {len(patients)}.")
    validation_count = min(max(round(fraction * len(patients)), 1), len(patients) - 1)
    indices = np.random.default_rng(seed).permutation(len(patients))[:validation_count]
    validation_patients = {patients[index] for index in indices}
    return [replace(case, part="validation" if case.patient in validation_patients else "training") for case in cases]
