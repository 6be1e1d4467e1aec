"""Reproduce one of the docs' studies on the published data. A rerun resumes it."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from delineo.cli.arguments import add_output

STUDIES = ("ablation", "cameras", "comparison", "doubt", "fundus", "gpu", "kinds", "quality", "speed")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data", type=Path, metavar="DATA", help="the directory that holds the published sets by name")
    add_output(parser, "its models and tables")
    parser.add_argument("--only", metavar="NAMES", help="tasks, data sets or tables of the study; several with commas")
    parser.add_argument("--epochs", type=int, metavar="N", help="overrides the epochs of every training")
    parser.add_argument("--baseline", type=Path, metavar="DIR", help="for speed: a checkout to compare training with")


def run(arguments: Namespace) -> int:
    from delineo.core.errors import InputError, validate_choice
    from delineo.studies.common import Study

    study = import_module(f"delineo.studies.{arguments.study}")
    parts = arguments.only.split(",") if arguments.only else study.PARTS
    for part in parts:
        validate_choice("part of this study", part, study.PARTS)
    options = {"baseline": arguments.baseline} if arguments.baseline else {}
    if options and arguments.study != "speed":
        raise InputError(f"--baseline is for the study speed, got the study {arguments.study}.")
    study.run(Study(arguments.data, arguments.output, arguments.epochs), parts, **options)
    return 0
