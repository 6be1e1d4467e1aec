"""Evaluates a model on a data set, and writes the tables and plots."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from delineo import __version__
from delineo.core.config import InitialContour, LabelValues
from delineo.core.errors import InputError, validate_choice
from delineo.core.settings_file import read_settings
from delineo.datasets.catalogue import find_cases
from delineo.datasets.label_parsers import load_case
from delineo.datasets.paired import raise_if_errors
from delineo.evaluation.metrics import get_scored_mask, is_error_metric
from delineo.evaluation.scoring import Row, compute_pooled_dice, group_rows, summarise_groups
from delineo.io.atomic import write_atomically
from delineo.io.tables.writer import write_table
from delineo.measures.summary import compute_fractions_above
from delineo.tasks import get_task, load_pipeline

WORST_CASE_COUNT = 12


class _DataSettings(msgspec.Struct):
    """The training settings that say how data is read. A settings file may hold any others too."""

    label_values: LabelValues | None = None
    patient_pattern: str | None = None


def _read_data_settings(settings: Path | str | Mapping[str, Any] | None) -> _DataSettings:
    values = read_settings(Path(settings)) if isinstance(settings, Path | str) else settings or {}
    try:
        return msgspec.convert(values, _DataSettings)
    except msgspec.ValidationError as error:
        raise InputError(f"The settings are not valid: {error}.") from None


class Evaluation:
    """The cases to score and the output directory. The command and the bundle each compute the rows.

    Labels are read with the `label_values` of `settings` if that is given, and otherwise with the model's.
    """

    def __init__(
        self,
        task: str,
        dataset: Path | str | None,
        output: Path | str,
        *,
        model: Path | str | None = None,
        part: str = "test",
        start: InitialContour | None = None,
        patient_pattern: str | None = None,
        settings: Path | str | Mapping[str, Any] | None = None,
    ) -> None:
        if not dataset:
            raise InputError("Evaluation needs labelled data: give --dataset_dir.")
        validate_choice("part", part, ("training", "validation", "test"))
        self.task, self.output = get_task(task), Path(str(output))
        if components := [component.name for component in self.task.components]:
            raise InputError(f"{task} has no model of its own: evaluate {' and '.join(components)}.")
        self.pipeline = load_pipeline(task, model, start=start)
        self.model, data_settings = self.pipeline.models[0], _read_data_settings(settings)
        cases, errors = find_cases(
            Path(str(dataset)),
            self.task.datasets,
            patient_pattern=patient_pattern or data_settings.patient_pattern,
            label_values=self.model.config.label_values if settings is None else data_settings.label_values,
        )
        raise_if_errors(errors)
        self.cases = [case for case in cases if case.part in (part, None)]
        if not self.cases:
            raise InputError(f"{dataset} holds no labelled images in the {part} part.")
        self.part = self.cases[0].part or "all"
        if any(not entry.name.startswith(".") for entry in self.output.glob("*")):
            raise InputError(f"{self.output} is not empty, and is left unchanged: choose another output directory.")

    def write_results(self, rows: Sequence[Row], predictor: Any) -> str:
        """Write `scores.csv`, `summary.json` and the plots, and return the summary as text."""
        summary = {
            "version": __version__,
            "task": self.task.name,
            "model_sha256": self.model.digest,
            "start": self.pipeline.config.start,
            "part": self.part,
            "images": len(rows),
            "review": sum(row["status"] != "ok" for row in rows),
            "scores": summarise_groups(rows),
        }
        if overlaps := [row["aol"] for row in rows if row.get("aol") is not None]:
            summary["share_above_aol"] = compute_fractions_above(overlaps)
            summary["pooled_dsc"] = {name: compute_pooled_dice(members) for name, members in group_rows(rows).items()}
        write_table(self.output / "scores.csv", list(dict.fromkeys(name for row in rows for name in row)), rows)
        write_atomically(self.output / "summary.json", (json.dumps(summary, indent=4) + "\n").encode())
        scored_rows = [row for row in rows if row.get(self.task.key_metric) is not None]
        self._plot_agreement(scored_rows or rows)
        self._plot_worst_cases(scored_rows, predictor)
        return format_summary(summary)

    def _plot_agreement(self, rows: Sequence[Row]) -> None:
        from delineo.report import plots

        expected, predicted = ([row[key] for row in rows] for key in ("reference_area_px2", "area_px2"))
        label = "area (px²)"
        plots.plot_area_scatter(expected, predicted, label=label, path=self.output / "area.png")
        if measured := [row for row in rows if row.get("df_mm") is not None]:
            expected, label = [row["reference_mm"] for row in measured], "circumference (mm)"
            predicted = [row["reference_mm"] + row["df_mm"] for row in measured]
        plots.plot_bland_altman(expected, predicted, label=label, path=self.output / "bland-altman.png")

    def _plot_worst_cases(self, rows: Sequence[Row], predictor: Any) -> None:
        from delineo.report import plots

        key, cases, items = self.task.key_metric, {(case.source, case.name): case for case in self.cases}, []
        for row in sorted(rows, key=lambda row: row[key], reverse=is_error_metric(key))[:WORST_CASE_COUNT]:
            reference = load_case(cases[row["source"], row["image"]], self.task.label_type).reference
            mask = get_scored_mask(self.pipeline.segment_frames([reference.frame], predictor)[0], reference)
            title = f"{row['image']}: {key} {row[key]:.3g}, {row['status']}"
            items.append(plots.GalleryItem(title, reference.frame.pixels, mask, reference.mask))
        if items:
            plots.plot_case_gallery(items, self.output / "worst.png")


def format_summary(summary: Mapping[str, Any]) -> str:
    lines = [
        f"{summary['task']}: {summary['images']} images ({summary['part']}), {summary['review']} marked for review"
    ]
    for group, metrics in summary["scores"].items():
        lines.append(f"\n{group:<24}{'mean ± SD':>20}   95% interval, by patient")
        lines += [
            "  {name:<22}{mean:>10.4f} ± {sd:<9.4f} {ci_low:.4f} to {ci_high:.4f}   n = {n:.0f}".format(
                name=name, **values
            )
            for name, values in metrics.items()
        ]
        if (pooled := summary.get("pooled_dsc", {}).get(group)) is not None:
            lines.append(f"  {'pooled_dsc':<22}{pooled:>10.4f}")
    if fractions := summary.get("share_above_aol"):
        lines.append("\nImages above AOL " + ", ".join(f"{limit}: {value:.0%}" for limit, value in fractions.items()))
    return "\n".join(lines)
