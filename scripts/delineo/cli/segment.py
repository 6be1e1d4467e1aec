"""Segment and measure images, and write a table, masks and a report. Repeat the command to resume it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from delineo.cli.arguments import add_device, add_model, add_output, add_precision, add_task

OPTIONAL_OUTPUTS = {
    "probabilities": "probability maps",
    "fields": "plots of the force field and the snakes",
    "submission": "the HC18 challenge's table",
    "dicom": "a Segmentation and a measurement report for each DICOM file",
}
OPTION_NAMES = (
    *("pixel_size", "pixel_sizes", "slice_spacing", "model", "device", "precision"),
    *("start", "polygons", "outlines", "reviewer", *OPTIONAL_OUTPUTS),
)


def configure(parser: ArgumentParser) -> None:
    add_task(parser)
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="an image file, or a directory of them")
    add_output(parser, "the results")
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument("--pixel-size", metavar="MM", help="millimetres per pixel, or X,Y (default: each file's own)")
    sizes.add_argument("--pixel-sizes", type=Path, metavar="TABLE", help="a table of file names and mm per pixel")
    parser.add_argument(
        "--slice-spacing", type=float, metavar="MM", help="millimetres between slices (default: each file's own)"
    )
    add_model(parser)
    add_device(parser)
    add_precision(parser)
    parser.add_argument("--start", choices=("region", "circle", "ellipse"), help="the snake's initial contour")
    parser.add_argument(
        "--polygons", type=Path, metavar="PATH", help="the snakes' initial contours: a file, or a directory by stem"
    )
    parser.add_argument(
        "--outlines", type=Path, metavar="DIR", help="final contours or masks, by stem, which are measured as drawn"
    )
    parser.add_argument("--reviewer", metavar="NAME", help="who drew the outlines (default: the login name)")
    for name, description in OPTIONAL_OUTPUTS.items():
        parser.add_argument(f"--{name}", action="store_true", help=f"also write {description}")


def run(arguments: Namespace) -> int:
    from delineo.runs.folder import segment_folder
    from delineo.runs.layout import REPORT

    options = {name: getattr(arguments, name) for name in OPTION_NAMES}
    counts = segment_folder(arguments.task, arguments.inputs, arguments.output, progress=True, **options)
    print(f"{counts}\nSee {arguments.output / REPORT}")
    return 1 if counts.failed else 0
