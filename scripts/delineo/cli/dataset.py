"""Export the accepted and corrected images of a run as a data set for `delineo train`."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from delineo.cli.results import add_results_arguments, open_results


def configure(parser: ArgumentParser) -> None:
    add_results_arguments(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new directory for the data set")


def run(arguments: Namespace) -> int:
    from delineo.review.dataset import export_dataset

    with open_results(arguments) as directory:
        export = export_dataset(directory, arguments.output)
    print(f"Exported {export.image_count} images. To fine-tune:")
    for task, path, model in export.datasets:
        print(" ", shlex.join(["delineo", "train", task, str(path), "--from", str(model), "--output", f"{task}-model"]))
    return 0
