"""`segment_folder`: from a list of inputs to a finished output directory."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from delineo.core.errors import InputError
from delineo.io.discovery import DiscoveryResult
from delineo.io.images import count_frames
from delineo.runs.executor import FrameExecutor
from delineo.runs.input_files import find_inputs
from delineo.runs.options import PathArgument, SegmentationOptions
from delineo.runs.output import StatusCounts, open_output


def segment_folder(
    task: str,
    inputs: PathArgument | Sequence[PathArgument],
    output: PathArgument,
    *,
    progress: bool = False,
    **options: Any,
) -> StatusCounts:
    """Run `delineo segment`, and return the number of rows with each status.

    `options` are the command's: `pixel_size`, `pixel_sizes`, `slice_spacing`, `model`, `device`, `precision`, `start`,
    `polygons`, `outlines`, `reviewer`, and the flags `probabilities`, `fields`, `submission` and `dicom`. A file that
    fails is counted. An error that stops the run raises `DelineoError`, or `OSError` if `output` cannot be written.
    """
    run_options, output_directory = SegmentationOptions(task, **options), Path(output)
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    discovery = find_inputs(run_options, paths, output_directory)
    executor = FrameExecutor(run_options, is_single_frame=_is_single_frame(discovery))
    with open_output(run_options, paths, discovery, output_directory, progress=progress) as writer:
        with closing(executor.iterate_records(output_directory, writer.pending_files)) as batches:
            for records in batches:
                writer.add_records(records)
        return writer.finish_run()


def _is_single_frame(discovery: DiscoveryResult) -> bool:
    with suppress(InputError):  # The error recurs during the run, and gets its row.
        return len(discovery.images) == 1 and count_frames(discovery.images[0].path) == 1
    return True
