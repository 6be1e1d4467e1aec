"""Everything that decides a training run. Presets and a user's YAML file are partial copies of `TrainingConfig`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from delineo.core.config import ClassName, Fraction, LabelValues, ModelConfig, NonNegative, Side, StrictConfig
from delineo.core.errors import InputError, validate_choice
from delineo.core.settings_file import read_settings
from delineo.inference.task import Task
from delineo.tasks import get_presets_path

Count = Annotated[int, Meta(ge=1)]
Probability = Annotated[float, Meta(ge=0, le=1)]
type ArtifactName = Literal[
    "erase",
    "pockets",
    "cysts",
    "fade",
    "faint",
    "choroid",
    "atrophy",
    "lesions",
    "haze",
    "light",
    "rim",
    "shadow",
    "speckle",
    "text",
    "low_resolution",
    "jpeg",
]


class AugmentationConfig(StrictConfig, frozen=True, kw_only=True):
    """Each number is the largest change of a sample. Horizontal flips are always applied."""

    flip_vertical: bool = False
    rotate: NonNegative = 15
    """Degrees."""
    zoom: NonNegative = 0.15
    """The logarithm of a factor, as are `stretch`, `gamma`, `contrast` and `colour`."""
    stretch: NonNegative = 0.08
    shift: NonNegative = 0.08
    """A fraction of the patch."""
    gamma: NonNegative = 0.35
    contrast: NonNegative = 0.25
    colour: NonNegative = 0
    noise: NonNegative = 0.15
    """In standard deviations of the image."""
    blur: NonNegative = 1.0
    """The Gaussian's sigma, in pixels."""
    paint: dict[ArtifactName, Probability] | None = None
    """The probability of each synthetic artifact of `delineo.training.artifacts`."""


class SelfTrainingConfig(StrictConfig, frozen=True, kw_only=True):
    """When fine-tuning, the initial model labels the classes and pixels that the data leaves unlabelled."""

    classes: tuple[ClassName, ...] | None = None
    """By default, all that the initial model has."""
    sets: tuple[str, ...] | None = None
    """By default, all."""
    threshold: Fraction = 0.5


class TrainingConfig(StrictConfig, frozen=True, kw_only=True):
    recipe: ModelConfig
    epochs: Count
    patch: tuple[Side, Side]
    samples: Count | None = None
    """Patches in an epoch; by default one for each training image."""
    batch_size: Count = 8
    optimiser: Literal["muon", "adam", "sgd"] = "muon"
    learning_rate: Annotated[float, Meta(gt=0)] = 0.01
    weight_decay: NonNegative = 0.02
    schedule: Literal["decay", "constant"] = "decay"
    pretrained: bool = False
    freeze: tuple[str, ...] = ()
    """Submodules whose weights are not trained, such as `encoder` and `decoder`."""
    xavier: bool = False
    region_loss: Literal["bce+dice", "bce", "dice", "mse"] = "bce+dice"
    dice_by_patch: bool = False
    """Add the Dice loss of each patch that holds an object, so that small objects weigh as much as large ones."""
    field_weight: NonNegative = 5.0
    subclass_weight: NonNegative = 0
    """The weight of the further classes' cross-entropy inside the main class, which tells rare subclasses apart."""
    snake_weight: NonNegative = 0
    """The weight of the loss on the unrolled snake, for a main class that is one star-shaped object."""
    gvf_steps: Count = 40
    augmentation: AugmentationConfig | None = AugmentationConfig()
    far_share: Probability = 0.2
    """For a coarse-to-fine model, the fraction of samples from the whole image."""
    decoy_share: Probability = 0
    """The fraction of samples that are hard negatives: a close view of the brightest area outside the object."""
    balance_sizes: bool = False
    """Sample objects of a rare size, such as first-trimester heads, more often."""
    balance_ratios: bool = False
    """Sample rare ratios of the second class's size to the main one's, such as large cups, more often."""
    set_weights: dict[str, NonNegative] = msgspec.field(default_factory=dict)
    """Factors on how often a data set, a plane or a diagnosis is sampled."""
    phantoms: Annotated[int, Meta(ge=0)] = 0
    """The number of generated phantoms that are added to the training split, for a task that has them."""
    label_values: LabelValues | None = None
    self_training: SelfTrainingConfig | None = SelfTrainingConfig()
    seed: Annotated[int, Meta(ge=0)] = 0
    sets: tuple[str, ...] | None = None
    """The published sets to train on; by default all of the task's that the directory holds."""
    patient_pattern: str | None = None
    validation_share: Fraction = 0.2
    validation_interval: Count = 5
    learn_validation: bool = False
    """Train on the validation split too, and keep the last weights. Validation scores are then optimistic."""


def convert_to_builtins(settings: TrainingConfig) -> dict[str, Any]:
    """The settings as they are after a round trip through JSON."""
    return msgspec.json.decode(msgspec.json.encode(settings))


def merge_recursively(base: Mapping[str, Any], override: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in override.items():
        is_nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merge_recursively(result[key], value) if is_nested else value
    return result


def read_presets(task_name: str) -> dict[str, dict[str, Any]]:
    """The shared presets of the task's network family, overridden by the task's own."""
    path = get_presets_path(task_name)
    presets = read_settings(path)
    return merge_recursively(read_settings(path.with_stem(presets.pop("extends"))), presets)


def _has_field_only(values: Mapping[str, Any]) -> bool:
    match values:
        case {"recipe": {"network": {"outputs": "field"}, "classes": [_, *_]}}:
            return True
    return False


def resolve_training_config(
    task: Task[Any], presets: Sequence[str] = (), *overrides: Mapping[str, Any], defaults: Mapping[str, Any] = {}
) -> TrainingConfig:
    """Merge the `compact` preset, `defaults`, each of `presets` and each of `overrides`, in this order."""
    task_presets = read_presets(task.name)
    values = merge_recursively({"recipe": {"task": task.name}}, merge_recursively(task_presets["compact"], defaults))
    for preset in presets:
        validate_choice("preset", preset, task_presets)
        values = merge_recursively(values, task_presets[preset])
    for override in overrides:
        for key in override:
            validate_choice("setting", key, TrainingConfig.__struct_encode_fields__)
        values = merge_recursively(values, override)
    if _has_field_only(values):  # Further classes need a region output.
        values["recipe"] |= {"classes": values["recipe"]["classes"][:1], "region_classes": ()}
    try:
        settings = msgspec.convert(values, TrainingConfig, strict=False)  # YAML parses 1e-3 as a string.
    except msgspec.ValidationError as error:
        raise InputError(f"The settings are not valid: {error}.") from None
    for name in settings.sets or ():
        validate_choice("data set", name, task.datasets)
    if settings.phantoms and not task.has_phantoms:
        raise InputError(f"`phantoms` is {settings.phantoms}, but {task.name} has no phantoms.")
    if settings.pretrained and (encoder := settings.recipe.network.encoder) != "resnet18":
        raise InputError(f"`pretrained` needs the encoder 'resnet18', but the encoder is {encoder!r}.")
    return settings
