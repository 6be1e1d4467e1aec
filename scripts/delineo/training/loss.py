"""The training loss: a region loss on the logits, and the mean squared error of the fields."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from delineo.contours.gvf import compute_gvf_target
from delineo.training.settings import TrainingConfig
from delineo.training.snake_loss import compute_snake_loss

IGNORED_LOGIT = -20.0
"""Replaces the logit of an unlabelled pixel. With a label of 0, it adds no loss and no gradient in any region loss."""


class RegionLoss(nn.Module):
    """Compares logits with labels from 0 to 1, both (batch, classes, rows, columns). Each class has its own sigmoid.

    Args:
        terms: `bce+dice`, `bce`, `dice` or `mse`.
        dice_by_patch: add the Dice loss of each patch that holds an object to that of the whole batch.
    """

    def __init__(self, terms: str = "bce+dice", *, dice_by_patch: bool = False) -> None:
        super().__init__()
        self.terms, self.dice_by_patch = terms, dice_by_patch

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        probability = torch.sigmoid(logits)
        if self.terms == "mse":
            return functional.mse_loss(probability, label)
        loss = (
            functional.binary_cross_entropy_with_logits(logits, label) if "bce" in self.terms else logits.new_zeros(())
        )
        if "dice" in self.terms:
            intersection, predicted, expected = (part.sum((2, 3)) for part in (probability * label, probability, label))
            # Over the whole batch, so that an empty patch is no special case.
            loss = loss + 1 - ((2 * intersection.sum(0) + 1) / (predicted.sum(0) + expected.sum(0) + 1)).mean()
            if self.dice_by_patch:
                loss = loss + ((1 - 2 * intersection / (predicted + expected + 1)) * (expected > 4)).mean()
        return loss


def select_field_labels(label: Tensor, settings: TrainingConfig) -> Tensor:
    """The channels of `label` (batch, classes, rows, columns) whose classes have a field."""
    recipe = settings.recipe
    return torch.stack([label[:, recipe.classes.index(name)] for name in recipe.field_channels], 1)


def compute_field_targets(label: Tensor, *, mu: float = 0.2, steps: int = 80) -> Tensor:
    """The target fields (batch, 2 × classes, rows, columns) of labels (batch, classes, rows, columns)."""
    batch_size, _, rows, columns = label.shape
    planes = label.clamp(min=0).reshape(-1, 1, rows, columns)
    return compute_gvf_target(planes, mu=mu, steps=steps).reshape(batch_size, -1, rows, columns)


class GVFLoss(nn.Module):
    """The whole loss of a network's output. Pixels with a negative label add nothing to it.

    `region_loss` receives the logits and the labels, both with the main class first.
    """

    def __init__(self, settings: TrainingConfig, region_loss: Callable[[Tensor, Tensor], Tensor] | None = None) -> None:
        super().__init__()
        self.settings = settings
        self.region_loss = region_loss or RegionLoss(settings.region_loss, dice_by_patch=settings.dice_by_patch)

    def forward(self, output: Tensor, label: Tensor, field_target: Tensor | None = None) -> Tensor:
        """`field_target` is by default `compute_field_targets` of the classes that have a field."""
        settings, recipe, loss = self.settings, self.settings.recipe, output.new_zeros(())
        fields, logits = output.split([2 * len(recipe.field_channels), len(recipe.logit_channels)], 1)
        if recipe.network.has_field:
            field_labels = select_field_labels(label, settings)
            if field_target is None:
                field_target = compute_field_targets(field_labels, steps=settings.gvf_steps)
            errors = (fields - field_target).unflatten(1, (-1, 2)) * (field_labels >= 0)[:, :, None]
            loss = loss + settings.field_weight * errors.square().mean()
            if settings.snake_weight:
                loss = loss + settings.snake_weight * compute_snake_loss(fields[:, :2], label[:, :1], recipe.snake)
        if recipe.network.has_region:
            logits, label = torch.where(label < 0, IGNORED_LOGIT, logits.flip(1)), label.clamp(min=0)
            loss = loss + self.region_loss(logits, label)
            if settings.subclass_weight:
                main = label[:, :1]
                total = functional.binary_cross_entropy_with_logits(logits[:, 1:], label[:, 1:], main, reduction="sum")
                loss = loss + settings.subclass_weight * total / (main.sum() + 1)
        return loss
