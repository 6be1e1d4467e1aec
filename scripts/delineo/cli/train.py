"""Train or fine-tune a model through the MONAI bundle. The same command resumes an interrupted run."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from delineo.cli.arguments import add_device, add_output, add_task


def configure(parser: ArgumentParser) -> None:
    add_task(parser)
    parser.add_argument("dataset", type=Path, metavar="DATASET", help="a published set, or images/ and labels/")
    add_output(parser, "the model")
    parser.add_argument("--from", dest="parent", metavar="MODEL", help="fine-tune this model directory, or `shipped`")
    parser.add_argument("--preset", metavar="NAME", help="pretrained, paper, befd-unet, …; several with commas")
    parser.add_argument("--settings", type=Path, metavar="YAML", help="settings that override the preset's")
    parser.add_argument("--epochs", type=int, metavar="N")
    add_device(parser, None)


def run(arguments: Namespace) -> int:
    from delineo.bundle.launch import run_training
    from delineo.training.job import TrainingJob

    options = {name: getattr(arguments, name) for name in ("preset", "settings", "epochs")}
    job = TrainingJob(arguments.task, arguments.dataset, from_model=arguments.parent, **options)
    run_training(job, arguments.output, device=arguments.device)
    return 0
