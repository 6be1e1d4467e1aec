"""Arguments that several subcommands share."""

from argparse import ArgumentParser
from pathlib import Path

from delineo.tasks import TASKS


def add_task(parser: ArgumentParser) -> None:
    parser.add_argument("task", choices=TASKS, metavar="TASK", help="one of the tasks below")


def add_output(parser: ArgumentParser, contents: str) -> None:
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help=f"the directory for {contents}")


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, metavar="DIR", help="a model directory (default: the shipped model)")


def add_device(parser: ArgumentParser, default: str | None = "cpu") -> None:
    default_text = default or "a GPU if there is one"
    parser.add_argument(
        "--device", default=default, metavar="D", help=f"cpu, cuda, cuda:1, mps (default: {default_text})"
    )


def add_precision(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=("float32", "int8"),
        help="the network's arithmetic (default: int8 on the CPU if the model is calibrated for it, else float32)",
    )
