"""The `delineo` command. Each subcommand is a module with `configure(parser)` and `run(arguments) -> status`.

A subcommand imports its heavy libraries inside `run`, so that the others do not wait for them.
"""

import argparse
import io
import logging
import sys
import textwrap
from collections.abc import Sequence
from importlib import import_module

from delineo import __version__
from delineo.cli.help import format_command_epilog, format_main_epilog
from delineo.core.errors import DelineoError, require_train_extra

COMMANDS = ("segment", "review", "dataset", "agreement", "evaluate", "train", "demo", "export", "package", "study")


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "delineo",
        description="Outline and measure anatomy in 2D medical images. For research, not diagnosis.",
        epilog=format_main_epilog(COMMANDS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        summary = str(module.__doc__).partition("\n\n")[0]
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=textwrap.fill(summary, 79),
            epilog=format_command_epilog(name),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.configure(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 for success, 1 if some inputs failed, 2 if the command could not run, 130 if interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As stderr does, for a console that is not UTF-8.
    arguments = create_parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("delineo").setLevel(logging.INFO)
    try:
        with require_train_extra(f"`delineo {arguments.command}`"):
            return arguments.run(arguments)
    except (DelineoError, OSError) as error:
        print(f"delineo: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("delineo: interrupted.", file=sys.stderr)
        return 130
