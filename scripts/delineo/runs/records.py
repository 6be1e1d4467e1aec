"""The records that the result database stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from delineo.core.frame import PixelSize

type Row = dict[str, Any]
type Decision = Literal["automatic", "accepted", "corrected", "rejected"]


@dataclass(frozen=True)
class InputParameters:
    """The values that the user supplied for one input file, by an option or in a table."""

    pixel_size: PixelSize | None = None
    age_weeks: float | None = None
    slice_spacing_mm: float | None = None
    has_pixel_size_table: bool = False


@dataclass(frozen=True)
class FileRecord:
    """An input file. Its `stem` names its outputs, and is stable across runs."""

    stem: str
    path: str
    """Absolute."""
    name: str
    position: int
    relative_path: str | None = None
    """Relative to the output directory, so that both can be moved together."""
    stamp: str | None = None
    """The size and time stamps at which `digest` was valid."""
    digest: str | None = None
    """Of the content. None until the file has been read, and in format 1."""
    fingerprint: str = ""
    """Of everything but the content that determines the results."""
    parameters: InputParameters = field(default_factory=InputParameters)
    frame_count: int | None = None
    generation: int = 0
    """How many times the automatic results were invalidated."""
    error: str = ""
    """Why the file's NIfTI or DICOM output could not be written."""


@dataclass(frozen=True)
class StoredResult:
    """The result of one frame, automatic or drawn, from which its table rows and annotation files are written."""

    row: Row
    parts: Sequence[Any] = ()
    annotation_files: Mapping[str, bytes] = field(default_factory=dict)
    """The content of the masks, contours and overlay, by output name."""


@dataclass(frozen=True)
class FrameRecord:
    """The automatic result of frame `index` of the file `file_stem`."""

    file_stem: str
    stem: str
    index: int
    frame_count: int
    result: StoredResult
    output_digests: Mapping[str, str | None] = field(default_factory=dict)
    """The digest of each file that was written, by output name."""
    input_digest: str | None = None


@dataclass(frozen=True)
class FrameState:
    """A frame's automatic row and its current review decision."""

    stem: str
    file_stem: str
    image: str
    index: int
    automatic_row: Row
    decision_row: Row | None
    """Replaces the measurements of `automatic_row`, unless `decision` is `automatic`."""
    decision: Decision
    reviewer: str | None
    decided_at: str | None
    revision: int
    """Increases with each decision and each new automatic result."""
    outline_digest: str | None
    """Of the outline files that were last applied."""

    @property
    def row(self) -> Row:
        return self.decision_row or self.automatic_row
