"""Writes the agreement of paired measurements as text, JSON, a table of pairs and a Bland–Altman plot."""

from pathlib import Path

import msgspec

from delineo.core.errors import InputError
from delineo.io.atomic import write_atomically
from delineo.io.tables.writer import write_table
from delineo.measures.agreement import MIN_PAIR_COUNT, Estimate, compute_agreement
from delineo.report.formatting import format_column_label, format_measurement
from delineo.report.plots import plot_bland_altman
from delineo.review.pairing import Pair, Pairing

_ESTIMATE_LABELS = {
    "bias": "Bias (Delineo − manual)",
    "lower_limit": "Lower limit of agreement",
    "upper_limit": "Upper limit of agreement",
    "mean_absolute_error": "Mean absolute error",
    "icc": "ICC(A,1)",
}


def report_agreement(pairing: Pairing, output_directory: Path) -> str:
    """Write `<column>.json`, `.csv` and `.png` to `output_directory`, and return the summary as text."""
    column, pairs = pairing.column, pairing.pairs
    exclusions = [f"Excluded, {reason}: {count}" for reason, count in pairing.exclusions.items()]
    if len(pairs) < MIN_PAIR_COUNT:
        problem = f"Agreement needs at least {MIN_PAIR_COUNT} images with both values of {column}; got {len(pairs)}."
        raise InputError("\n".join([problem, *exclusions]))
    manual, measured = [pair.manual for pair in pairs], [pair.measured for pair in pairs]
    agreement = compute_agreement(manual, measured)
    estimates: dict[str, Estimate] = {name: getattr(agreement, name) for name in _ESTIMATE_LABELS}
    corrected_count = sum(pair.is_corrected for pair in pairs)
    record = {
        "column": column,
        "table_column": pairing.table_column,
        "n": agreement.pair_count,
        "corrected": corrected_count,
        "excluded": pairing.exclusions,
        **{name: estimate._asdict() for name, estimate in estimates.items()},
    }
    json_path, table_path, plot_path = (output_directory / f"{column}.{suffix}" for suffix in ("json", "csv", "png"))
    write_atomically(json_path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")
    write_table(table_path, Pair._fields, map(Pair._asdict, pairs))
    plot_bland_altman(manual, measured, label=format_column_label(column), path=plot_path)

    lines = [f"{column} against {pairing.table_column!r}: {len(pairs)} pairs, {corrected_count} of them corrected"]
    for name, estimate in estimates.items():
        value, low, high = (format_measurement(name if name == "icc" else column, x) or "undefined" for x in estimate)
        lines.append(f"  {_ESTIMATE_LABELS[name]:<26}{value:>10}   95% CI {low} to {high}")
    return "\n".join([*lines, *exclusions, f"See {plot_path}"])
