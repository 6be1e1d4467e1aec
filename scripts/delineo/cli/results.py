"""The arguments of the subcommands that open the output directory of `segment`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from delineo.runs.directory import OutputDirectory


def add_results_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="RESULTS", help="the output directory of `delineo segment`")
    parser.add_argument("--inputs", type=Path, metavar="DIR", help="the input images, if they have moved")
    parser.add_argument("--model", type=Path, metavar="DIR", help="the run's model, if it has moved")


def open_results(arguments: Namespace) -> OutputDirectory:
    from delineo.runs.directory import OutputDirectory

    return OutputDirectory(arguments.results, model=arguments.model, inputs=arguments.inputs)
