"""Run the shipped models on a real fundus photograph and on generated ultrasound phantoms."""

import csv
from argparse import ArgumentParser, Namespace
from pathlib import Path

PHANTOM_SEEDS = range(5000, 5006)
PHOTOGRAPH = Path(__file__).with_name("retina.jpg")
"""The file of `skimage.data.retina()`: a healthy left eye, by Mikael Häggström, under CC0."""
FUNDUS_FORMATS = {
    "laterality": "{}",
    "image_quality": "{:.2f}",
    "vertical_cup_disc_ratio": "{:.2f}",
    "disc_fovea_distance_dd": "{:.2f} disc diameters",
    "density": "{:.1%}",
    "artery_calibre_dd": "{:.3f} disc diameters",
    "vein_calibre_dd": "{:.3f} disc diameters",
    "avr": "{:.2f}",
    "empty_reason": "{}",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")


def _write_if_missing(path: Path, data: bytes) -> None:
    from delineo.io.atomic import write_atomically

    if not path.exists():
        write_atomically(path, data)


def _read_results(directory: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((directory / "results.csv").read_text("utf-8-sig").splitlines()))


def run(arguments: Namespace) -> int:
    from delineo.datasets.phantoms import head_phantom
    from delineo.io.masks import encode_png
    from delineo.runs.folder import segment_folder

    inputs, fundus_output, head_output = (arguments.output / name for name in ("inputs", "fundus", "fetal-head"))
    phantoms = {f"phantom_{seed}.png": head_phantom(seed) for seed in PHANTOM_SEEDS}
    size_rows = ["filename,pixel size (mm)"]
    for name, phantom in phantoms.items():
        assert phantom.frame.pixel_size
        _write_if_missing(inputs / "phantoms" / name, encode_png(phantom.frame.pixels))
        size_rows.append(f"{name},{phantom.frame.pixel_size.x}")
    _write_if_missing(inputs / "pixel_sizes.csv", "\n".join(size_rows).encode())
    _write_if_missing(inputs / PHOTOGRAPH.name, PHOTOGRAPH.read_bytes())
    segment_folder("fundus", [inputs / PHOTOGRAPH.name], fundus_output)
    segment_folder("fetal-head", [inputs / "phantoms"], head_output, pixel_sizes=inputs / "pixel_sizes.csv")

    print("\nFundus, on a real photograph (skimage.data.retina):")
    (row,) = _read_results(fundus_output)
    for column, template in FUNDUS_FORMATS.items():
        if cell := row[column]:
            print(f"  {column}: {template.format(cell if template == '{}' else float(cell))}")
    print("Fetal head, on generated PHANTOMS (the model card has the figures for real scans):")
    for row in _read_results(head_output):
        measured_mm, drawn_mm = float(row["head_circumference_mm"] or "nan"), phantoms[row["image"]].circumference_mm
        print(f"  {row['image']}: measured {measured_mm:.1f} mm, drawn {drawn_mm:.1f} mm")
    print("Open:", fundus_output / "report.html", head_output / "report.html", sep="\n  ")
    return 0
