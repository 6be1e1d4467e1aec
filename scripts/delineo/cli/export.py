"""Write a model's network as ONNX and torch.export files that take any image size."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from delineo.cli.arguments import add_model, add_task


def configure(parser: ArgumentParser) -> None:
    add_task(parser)
    parser.add_argument("--output", type=Path, default=Path(), metavar="DIR", help="default: the current directory")
    add_model(parser)


def run(arguments: Namespace) -> int:
    from delineo.models.export import export_model
    from delineo.models.store import load_model

    print(*export_model(load_model(arguments.task, arguments.model), arguments.output), sep="\n")
    return 0
