"""The configuration of a model: its network, its preprocessing and how its output becomes an outline."""

from typing import Annotated, Any, Literal, Self, get_args

from msgspec import Meta, Struct
from msgspec.structs import force_setattr, replace

from delineo.core.calibration import Calibration
from delineo.core.errors import InputError, validate_choice

MODEL_FORMAT = 2

type Outputs = Literal["region", "field", "field+region"]
type InitialContour = Literal["region", "circle", "ellipse"]

Side = Annotated[int, Meta(ge=16, le=4096)]
Fraction = Annotated[float, Meta(gt=0, lt=1)]
NonNegative = Annotated[float, Meta(ge=0)]
ClassName = Annotated[str, Meta(pattern=r"\A\w([\w -]{0,62}\w)?\Z")]
"""Also names a directory and a column prefix."""
_LabelValue = int | Annotated[str, Meta(pattern=r"\A#[0-9a-fA-F]{6}\Z")]
LabelValues = dict[ClassName, _LabelValue | tuple[_LabelValue, ...]]
"""Maps each class, the main one first, to its grey values, palette indices or colours in a label image."""
Widths = Annotated[tuple[Annotated[int, Meta(ge=1, le=2048)], ...], Meta(min_length=2, max_length=8)]


class StrictConfig(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A struct in which an unknown key is an error."""


class NetworkConfig(StrictConfig, frozen=True, kw_only=True):
    """The arguments of the U-Net body."""

    in_channels: Literal[1, 3] = 1
    outputs: Outputs = "region"
    """The field's x and y components come first, and the region's logit last."""
    widths: Widths = (16, 32, 64, 96, 128)
    """Channels at each level. ResNet-18 brings its own for the encoder's first four."""
    encoder: Literal["plain", "resnet18"] = "plain"
    decoder: Literal["light", "classic"] = "light"
    """`classic` deconvolves and concatenates, as both papers do; `light` projects, enlarges and adds."""
    batch_norm: bool = True
    enhance: bool = False
    """BEFD's boundary enhancement, on the last three encoder levels."""
    denoise: bool = False
    """BEFD's feature denoising, on the first three skips."""
    cascade: bool = False
    """A second network refines the first one's field."""

    @property
    def has_field(self) -> bool:
        return self.outputs != "region"

    @property
    def has_region(self) -> bool:
        return self.outputs != "field"


class PreprocessingConfig(StrictConfig, frozen=True, kw_only=True):
    """How an image becomes the network's input, which is always standardised."""

    grid: tuple[Side, Side]
    """The (rows, columns) into which the first pass fits the whole image."""
    close_grid: Side | None = None
    """The side of the grid of a second pass, around the object that the first one found."""
    close_fill: Fraction = 0.8
    """The fraction of that side which the object's long axis fills."""
    close_below: NonNegative | None = None
    """If given, the second pass is skipped when the long axis already spans this many pixels of the first."""
    channel: Literal["grey", "green", "rgb"] = "grey"
    clahe: bool = False


class SnakeConfig(StrictConfig, frozen=True, kw_only=True):
    """The snake's parameters, in pixels of the network's grid."""

    alpha: NonNegative = 0.7
    beta: NonNegative = 0.0
    points: Annotated[int, Meta(ge=8, le=2048)] = 128
    step: Annotated[float, Meta(gt=0)] = 0.3
    softness: Annotated[float, Meta(gt=0)] = 0.3
    """The force is v / (|v| + softness): of unit length where the field is strong, and fading where it is not."""
    max_steps: Annotated[int, Meta(ge=0, le=100_000)] = 300
    tolerance: NonNegative = 0.01
    """A snake has converged when its points cross less than this in a step, on average."""
    preserve_area: bool = False
    """Add the uniform pressure that cancels the shrinking by `alpha` and `beta`."""


class ModelConfig(StrictConfig, frozen=True, kw_only=True):
    format: int = MODEL_FORMAT
    task: str
    classes: Annotated[tuple[ClassName, ...], Meta(min_length=1, max_length=64)] = ("object",)
    """The main class first. Each class has its own sigmoid, so classes may overlap."""
    region_classes: tuple[ClassName, ...] = ()
    """The further classes that have no field, in a network whose main class has one."""
    label_values: LabelValues | None = None
    """How the training labels were read, which is the default for evaluation."""
    network: NetworkConfig
    network_def: dict[str, Any] | None = None
    """Another class than the one that `network` describes: see `delineo.models.architecture`."""
    preprocessing: PreprocessingConfig
    snake: SnakeConfig = SnakeConfig()
    start: InitialContour = "region"
    threshold: Fraction = 0.5
    """The probability above which a pixel belongs to the region."""
    min_area: NonNegative = 12
    """Smaller regions, in pixels of the grid, are not objects."""
    try_rotations: bool = False
    """Predict each image at four right angles, and use the most certain result. For a network without a field."""
    check_kind: bool = True
    """Whether an image of another modality than the task's goes to review."""
    calibration: Calibration | None = None
    """Valid only for the weights that it was fitted to, so training drops it."""

    def __post_init__(self) -> None:
        if self.format == 1:  # Format 2 only added keys with defaults, so this migrates any stored recipe.
            force_setattr(self, "format", MODEL_FORMAT)
        if self.network.in_channels != (3 if self.preprocessing.channel == "rgb" else 1):
            raise ValueError("network.in_channels must be 3 for the channel 'rgb', and otherwise 1")
        if not self.network.has_region and (self.start == "region" or self.preprocessing.close_grid):
            raise ValueError("a network without a region output needs another start, and no close_grid")
        if self.try_rotations and self.network.has_field:
            raise ValueError(f"try_rotations needs network.outputs 'region', got {self.network.outputs!r}")
        if self.network.cascade and not self.network.has_field:
            raise ValueError("a cascade needs a field output")
        if len({name.casefold() for name in self.classes}) < len(self.classes):
            raise ValueError(f"classes must be distinct, got {self.classes}")
        if not set(self.region_classes) <= set(self.classes[1:]):
            raise ValueError(f"region_classes must be among {self.classes[1:]}, got {self.region_classes}")
        if len(self.classes) > 1 and not self.network.has_region:
            raise ValueError(f"network.outputs must include the region for several classes, got {self.classes}")

    @property
    def field_channels(self) -> dict[str, slice]:
        """The x and y output channels of each class that has a field. Fields come first, in class order."""
        names = [name for name in self.classes if self.network.has_field and name not in self.region_classes]
        return {name: slice(2 * index, 2 * index + 2) for index, name in enumerate(names)}

    @property
    def logit_channels(self) -> dict[str, int]:
        """The output channel of each class's logit. Logits are in reverse class order, so the main class is last."""
        return {
            name: self.out_channels - 1 - index for index, name in enumerate(self.classes) if self.network.has_region
        }

    @property
    def out_channels(self) -> int:
        return 2 * len(self.field_channels) + len(self.classes) * self.network.has_region

    def with_initial_contour(self, start: InitialContour | None) -> Self:
        """This recipe with another initial curve, if one is named."""
        if start is None:
            return self
        validate_choice("initial curve", start, get_args(InitialContour.__value__))
        if not (self.network.has_region if start == "region" else self.network.has_field):
            raise InputError(f"This {self.task} model has no output from which the curve {start!r} could start.")
        return replace(self, start=start)
