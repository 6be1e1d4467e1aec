"""Finds the input files, and attaches to each the pixel size, age and polygons that the user supplied for it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path

from delineo import __version__
from delineo.core.errors import InputError
from delineo.core.frame import Frame
from delineo.io.discovery import DiscoveryResult, ImageFile, find_images
from delineo.io.images import read_frames
from delineo.io.labels import read_polygons
from delineo.io.names import normalise_file_name
from delineo.io.tables.pixel_sizes import read_pixel_sizes
from delineo.runs import layout
from delineo.runs.digests import compute_digest
from delineo.runs.options import SegmentationOptions
from delineo.runs.records import InputParameters
from delineo.runs.result_encoding import replace_surrogates

log = logging.getLogger(__name__)

POLYGON_SUFFIXES = (".json", ".csv", ".tsv", ".txt")
UNLISTED_REASON = "The table gives no pixel size for this image: add a row for it."


@dataclass(slots=True)
class InputFile:
    """One input file, and the work that remains for it."""

    path: str
    name: str
    stem: str = ""
    parameters: InputParameters = field(default_factory=InputParameters)
    error: str = ""
    """Why the file cannot be segmented."""
    polygons: Mapping[str, Path] = field(default_factory=dict)
    """By the normalised stem of the file or of one of its frames."""
    digest: str | None = None
    """Of the content, if it is already known."""
    frame_count: int | None = None
    """Known from an earlier run."""
    completed_frames: frozenset[int] = frozenset()
    """The indices of the frames that have a valid result from an earlier run."""
    decided_stems: frozenset[str] = frozenset()
    """The frames whose annotation files belong to a review decision."""

    def compute_fingerprint(self, options: SegmentationOptions) -> str:
        """A digest of everything, apart from the file's content, that determines its outputs."""
        polygons = {key: [curve.tolist() for curve in read_polygons(path)] for key, path in self.polygons.items()}
        model = __version__, options.pipeline.digest, options.resolved_precision, options.pipeline.config.start
        values = asdict(self.parameters), self.error, polygons, model, layout.list_output_directories(options)
        return compute_digest(ascii(values).encode())


def read_input_frames(path: Path, parameters: InputParameters) -> Iterator[Frame]:
    """Decode a file's frames, and apply the user's calibration to each."""
    for frame in read_frames(path, pixel_size=parameters.pixel_size):
        if parameters.has_pixel_size_table and not frame.pixel_size:
            frame = replace(frame, review_reasons=(*frame.review_reasons, UNLISTED_REASON))
        yield replace(frame, slice_mm=parameters.slice_spacing_mm) if parameters.slice_spacing_mm else frame


def find_inputs(options: SegmentationOptions, inputs: Sequence[Path], output_directory: Path) -> DiscoveryResult:
    """The images among `inputs`, without the outputs of this run or any other."""
    output_directory = output_directory.resolve()
    for path in filter(None, (*inputs, options.polygons, options.outlines)):
        if any(path.resolve().is_relative_to(output_directory / n) for n in layout.list_output_directories(options)):
            raise InputError(f"{path} is where this run writes: copy it elsewhere, or choose another output directory.")
    outlines_path = options.outlines.resolve() if options.outlines else None
    if outlines_path == output_directory:
        raise InputError(f"--outlines {options.outlines} is where this run writes: copy your edits elsewhere.")
    discovery = find_images(inputs, exclude=output_directory)
    roots = [path for path in inputs if path.is_dir()]

    @cache
    def get_reserved_names(root: Path, *parts: str) -> set[str]:
        directory = root.joinpath(*parts)
        return layout.read_output_names(directory).union(
            layout.list_output_names(options) if directory.resolve() == output_directory else ()
        )

    def is_output(root: Path, parts: Sequence[str]) -> bool:
        return any(part in get_reserved_names(root, *parts[:depth]) for depth, part in enumerate(parts))

    def is_input(path: Path) -> bool:
        parts = path.parts
        return not any(
            is_output(root, parts[len(root.parts) :]) for root in roots if parts[: len(root.parts)] == root.parts
        )

    images = [image for image in discovery.images if is_input(image.path)]
    if outlines_path and not any(path.resolve().is_relative_to(outlines_path) for path in inputs):
        images = [image for image in images if not image.path.resolve().is_relative_to(outlines_path)]
    if not images and not (output_directory / layout.DATABASE).exists():
        raise InputError(f"There is no image in {', '.join(map(str, inputs))}.")
    skipped = [name for name in discovery.skipped if not any(is_output(root, name.split("/")) for root in roots)]
    return replace(discovery, images=images, skipped=skipped)


def create_input_files(options: SegmentationOptions, images: Sequence[ImageFile]) -> list[InputFile]:
    table = options.pixel_sizes and images and read_pixel_sizes(options.pixel_sizes, (image.name for image in images))
    resolve_directory = cache(Path.resolve)
    files: dict[str, InputFile] = {}
    for image in images:
        # Only the directory is resolved, because two links to one file are two inputs.
        file = InputFile(str(resolve_directory(image.path.parent) / image.path.name), replace_surrogates(image.name))
        try:
            file.parameters = InputParameters(
                table.get_pixel_size(image.name) if table else options.pixel_size,
                table.get_gestational_age(image.name) if table else None,
                options.slice_spacing_mm,
                has_pixel_size_table=bool(table),
            )
        except InputError as error:
            file.error = replace_surrogates(str(error))
        files.setdefault(file.path, file)
    return list(files.values())


def match_polygons(polygons: Path, files: Sequence[InputFile], file_stems: Iterable[str]) -> None:
    """Attach one polygon file to the only input, or each file in a directory to the input with its stem.

    `file_stems` also includes the deleted inputs that have results.
    """
    if not polygons.is_dir():
        if len(files) != 1:
            raise InputError(f"--polygons {polygons} is one file, but there are {len(files)} inputs: pass a directory.")
        files[0].polygons = {normalise_file_name(files[0].stem): polygons}
        return
    stems = {normalise_file_name(stem) for stem in file_stems}
    matches: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in sorted(polygons.rglob("[!.]*")):
        if path.suffix.lower() not in POLYGON_SUFFIXES:
            continue
        key = normalise_file_name(path.relative_to(polygons).with_suffix("").as_posix())
        if (file_key := key if key in stems else layout.remove_frame_suffix(key)) not in stems:
            log.warning("%r is not used: no input has its stem.", str(path))
        elif (other_path := matches[file_key].setdefault(key, path)) != path:
            raise InputError(f"{other_path} and {path} are both for one image: keep one.")
    if not matches:
        raise InputError(f"No JSON or text file in --polygons {polygons} has the stem of an input.")
    for file in files:
        file.polygons = matches.get(normalise_file_name(file.stem), {})
