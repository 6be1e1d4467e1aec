"""Score a model on labelled data: a published set's test part, or all of your own directory."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from delineo.cli.arguments import add_device, add_model, add_output, add_precision, add_task


def configure(parser: ArgumentParser) -> None:
    add_task(parser)
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    add_output(parser, "scores and plots")
    add_model(parser)
    add_device(parser)
    parser.add_argument("--part", choices=("test", "validation", "training"), default="test", help="of a published set")
    parser.add_argument("--start", choices=("region", "circle", "ellipse"), help="the snake's initial curve")
    parser.add_argument("--patient-pattern", metavar="REGEX", help="finds the patient in your own files' names")
    parser.add_argument("--settings", type=Path, metavar="YAML", help="its label_values replace the model's")
    add_precision(parser)


def run(arguments: Namespace) -> int:
    from delineo.evaluation.report import Evaluation
    from delineo.evaluation.scoring import score_cases

    options = {name: getattr(arguments, name) for name in ("model", "part", "start", "patient_pattern", "settings")}
    evaluation = Evaluation(arguments.task, arguments.dataset, arguments.output, **options)
    predictor = evaluation.pipeline.create_predictor(arguments.device, precision=arguments.precision)
    print(evaluation.write_results(score_cases(evaluation.pipeline, predictor, evaluation.cases), predictor))
    return 0
