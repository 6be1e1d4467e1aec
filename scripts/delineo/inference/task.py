"""The interface of a task: its region of interest, its postprocessing and its measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Literal

from delineo.core.annotation import Annotation, Editor
from delineo.core.config import ModelConfig, PreprocessingConfig
from delineo.core.errors import InputError
from delineo.core.frame import Frame, PixelSize
from delineo.geometry.grid import GridTransform
from delineo.inference.prediction import PostprocessingResult, Prediction, RegionOfInterest, SnakeResult
from delineo.preprocessing.foreground import Foreground, find_foregrounds, merge_foregrounds
from delineo.quality.modality import classify_thumbnail, create_thumbnail

type LabelType = Literal["ellipse", "region", "pockets", "vessels", "vessels-in-fov"]


class Task[M]:
    """`M` is the type of the measurements."""

    name: ClassVar[str]
    structure_name: ClassVar[str]
    """The segmented structure, as messages name it."""
    modality: ClassVar[str]
    """A key of `delineo.quality.modality.MODALITIES`, or empty if the task accepts any image."""
    components: ClassVar[tuple["Task[Any]", ...]] = ()
    """The tasks that a composite task combines."""
    has_shipped_model: ClassVar[bool] = True
    is_single_instance: ClassVar[bool] = False
    """Whether an image holds at most one object of each class."""
    has_contours: ClassVar[bool] = False
    has_circular_fov: ClassVar[bool] = False
    """Whether `Foreground.fov_contour` is computed."""
    pixel_size_limits_mm: ClassVar[tuple[float, float]] = (1e-7, 100)
    """A pixel size outside this range is refused. It is far wider than the range of real images."""
    measurements: type[M]
    part: ClassVar[type | None] = None
    """The dataclass of each item of `Result.parts`."""
    parts_name: ClassVar[str] = ""
    age_columns: ClassVar[tuple[str, ...]] = ()
    """The names of the values that `compute_age_centile` returns."""
    submission: ClassVar[Mapping[str, str]] = {}
    """Maps each heading of a challenge's table to the result column that fills it."""
    frame_ranking_column: ClassVar[str] = ""
    """The column whose largest value marks the best frame of a cine loop."""
    snomed_keywords: ClassVar[Mapping[str, str]] = {}
    """Maps class names to keywords of pydicom's `codes.SCT`."""
    main_class: ClassVar[str] = ""
    """The name of the model's first class in all results; empty to use the model's own name."""
    internal_classes: ClassVar[tuple[str, ...]] = ()
    """Classes that serve only checks, and have no mask in a result."""
    default_editor: ClassVar[Editor]
    editors: ClassVar[Mapping[str, Editor]] = {}
    """The classes whose editor is not `default_editor`."""
    datasets: ClassVar[tuple[str, ...]] = ()
    """Keys of `delineo.datasets.published.READERS`."""
    has_phantoms: ClassVar[bool] = False
    """Whether training without data uses `delineo.datasets.phantoms`."""
    label_type: ClassVar[LabelType]
    """Selects the parser in `delineo.datasets.label_parsers` and the metrics in `delineo.evaluation.metrics`."""
    key_metric: ClassVar[str]
    """The metric by which training selects its best epoch."""

    def get_columns(self, config: ModelConfig) -> tuple[str, ...]:
        """The names of the measurements, in table order."""
        return tuple(field.name for field in fields(self.measurements))  # type: ignore[arg-type]

    def get_volume_columns(self, config: ModelConfig) -> Mapping[str, str]:
        """Maps each area column, in mm², to the column of its sum over slices, in mm³."""
        return {}

    def validate_pixel_size(self, pixel_size: PixelSize | None) -> None:
        """Raise `InputError` if `pixel_size` lies outside `pixel_size_limits_mm`."""
        low, high = self.pixel_size_limits_mm
        if pixel_size and not all(low <= value <= high for value in (pixel_size.x, pixel_size.y)):
            raise InputError(
                f"The pixel size for {self.name} must be from {low:g} to {high:g} mm, got "
                f"{pixel_size.x:g} by {pixel_size.y:g}. Give it in millimetres: 1 µm is 0.001 mm."
            )

    def find_foreground(self, frame: Frame) -> Foreground:
        """The picture in `frame`; of several, the largest that shows the task's modality, or else all together."""
        candidates = find_foregrounds(frame.pixels, has_circular_fov=self.has_circular_fov)
        if len(candidates) == 1:
            return candidates[0]
        thumbnails = [create_thumbnail(frame.pixels, candidate.box) for candidate in candidates]
        probabilities = [classify_thumbnail(thumbnail)[self.modality] for thumbnail in thumbnails]
        matches = [item for item, probability in zip(candidates, probabilities, strict=True) if probability > 0.3]
        return matches[0]._replace(image_count=len(matches)) if matches else merge_foregrounds(candidates)

    def assess_image(self, frame: Frame, foreground: Foreground) -> Mapping[str, float]:
        """Scores of the image itself, by name. They are computed once, and arrive as `Prediction.image_scores`."""
        return {}

    def compute_age_centile(self, measurements: M, weeks: float) -> tuple[float | None, ...]:
        """The values of `age_columns` at a gestational age of `weeks`."""
        return ()

    def get_class_names(self, config: ModelConfig) -> tuple[str, ...]:
        """The classes that a result has masks for, the main class first."""
        return tuple(name for name in config.classes if name not in self.internal_classes)

    def get_editors(self, config: ModelConfig) -> dict[str, Editor]:
        """The editor of each class that a person draws. Other classes are derived from these."""
        return {name: self.editors.get(name, self.default_editor) for name in self.get_class_names(config)}

    def create_roi(self, frame: Frame, foreground: Foreground, config: PreprocessingConfig) -> RegionOfInterest:
        """The region of interest of the pass over the whole image."""
        return RegionOfInterest(GridTransform.from_box(foreground.box, config.grid, frame.aspect))

    def find_roi(self, frame: Frame, config: PreprocessingConfig) -> RegionOfInterest:
        return self.create_roi(frame, self.find_foreground(frame), config)

    def constrain_annotation(self, annotation: Annotation, changes: Annotation, config: ModelConfig) -> Annotation:
        """Adjust the classes of `annotation` that depend on its edited classes `changes`."""
        return annotation

    def run_snakes(self, predictions: Sequence[Prediction], config: ModelConfig) -> list[dict[str, SnakeResult]]:
        """The snakes of each prediction, by the class whose field drives them."""
        return [{} for _ in predictions]

    def segment_and_measure(
        self, predictions: Sequence[Prediction], config: ModelConfig
    ) -> list[PostprocessingResult[M]]:
        """Derive the masks, measurements and quality checks of a batch. Every task but a composite defines this."""
        raise NotImplementedError

    def measure_annotation(
        self, prediction: Prediction, annotation: Annotation, config: ModelConfig
    ) -> PostprocessingResult[M]:
        """Measure `annotation` as drawn. `prediction` supplies the frame and the grid, and has no network output."""
        raise NotImplementedError
