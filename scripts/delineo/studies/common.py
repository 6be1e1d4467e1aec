"""Training and scoring for studies. Both store their results, so a repeated study resumes."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from delineo.api import Segmenter
from delineo.datasets.cases import Case, Split
from delineo.datasets.catalogue import find_cases
from delineo.evaluation.scoring import Row, score_cases
from delineo.io.atomic import write_atomically
from delineo.io.tables.writer import write_table
from delineo.tasks import get_task


@dataclass(frozen=True)
class Study:
    data: Path
    """The directory that holds the published sets."""
    output: Path
    epochs: int | None = None
    """Overrides the length of every training."""

    def find_cases(self, task: str, split: Split, sets: Sequence[str] | None = None) -> list[Case]:
        return [case for case in find_cases(self.data, sets or get_task(task).datasets)[0] if case.part == split]

    def load_or_train(self, name: str, task: str, settings: Mapping[str, Any], **options: Any) -> Segmenter[Any]:
        """The model `name`, trained through the bundle unless a finished one is stored."""
        from delineo.bundle.launch import run_training
        from delineo.training.job import TrainingJob

        directory = self.output / "models" / name
        record = directory / "training.json"
        if not (record.exists() and json.loads(record.read_bytes())["finished"]):
            settings, data = {"validation_interval": 1000, **settings}, None if "cases" in options else self.data
            job = TrainingJob(task, data, settings=settings, epochs=self.epochs, **options)
            run_training(job, directory, graph=False)
        return Segmenter(task, model=directory)

    def load_or_compute[T](self, name: str, compute: Callable[[], T]) -> T:
        path = self.output / "scores" / f"{name}.json"
        if not path.exists():
            write_atomically(path, json.dumps(compute()).encode())
        return json.loads(path.read_bytes())

    def load_or_score(self, name: str, model: Segmenter[Any], cases: Sequence[Case]) -> list[Row]:
        return self.load_or_compute(name, lambda: score_cases(model.pipeline, model.predictor, cases))

    def report_table(self, name: str, rows: Sequence[Row]) -> None:
        """Write a table as CSV, and print it as Markdown."""
        columns = list(dict.fromkeys(column for row in rows for column in row))
        write_table(self.output / f"{name}.csv", columns, rows)
        cells = [[_format_cell(row.get(column)) for column in columns] for row in rows]
        lines = (f"| {' | '.join(line)} |" for line in (columns, ["---"] * len(columns), *cells))
        print(f"\n{name}\n", *lines, sep="\n")


def _format_cell(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)
