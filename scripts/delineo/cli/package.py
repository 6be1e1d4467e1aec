"""Write models as self-contained MONAI model-zoo bundles: a folder and a versioned zip for each."""

from argparse import ArgumentParser, Namespace

from delineo.cli.arguments import add_model, add_output
from delineo.tasks import SHIPPED_TASKS


def configure(parser: ArgumentParser) -> None:
    chosen = f"{', '.join(SHIPPED_TASKS)} (default: all, or the task of --model)"
    parser.add_argument("tasks", nargs="*", choices=SHIPPED_TASKS, metavar="TASK", help=chosen)
    add_output(parser, "the bundles")
    add_model(parser)


def run(arguments: Namespace) -> int:
    from delineo.models.store import load_model, read_config
    from delineo.zoo.package import Bundle

    tasks = arguments.tasks or ([read_config(arguments.model).task] if arguments.model else SHIPPED_TASKS)
    for bundle in [Bundle(load_model(task, arguments.model), arguments.output) for task in dict.fromkeys(tasks)]:
        bundle.write()
        print(bundle.directory, bundle.archive, sep="\n")
    return 0
