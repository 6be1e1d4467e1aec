import math

import pytest
import torch
from msgspec.structs import replace

from delineo.core.config import SnakeConfig
from delineo.tasks import get_task
from delineo.training.loss import GVFLoss, compute_field_targets
from delineo.training.optimiser import orthogonalise_matrix
from delineo.training.settings import resolve_training_config
from delineo.training.snake_loss import compute_snake_loss

SETTINGS = resolve_training_config(get_task("optic-disc"), [], {"gvf_steps": 10})


def draw_disc(radius):
    y, x = torch.meshgrid(torch.arange(48) - 23.0, torch.arange(56) - 27.0, indexing="ij")
    return (radius + 0.5 - torch.hypot(x, y)).clamp(0, 1)[None, None]


def test_the_exact_output_has_no_loss_and_swapped_classes_do():
    label = (torch.cat([draw_disc(15), draw_disc(7), draw_disc(3)], 1) > 0.5).float()
    fields, logits = compute_field_targets(label[:, :2], steps=10), 30 * (2 * label - 1)
    assert GVFLoss(SETTINGS)(torch.cat([fields, logits.flip(1)], 1), label) == pytest.approx(0, abs=1e-5)
    assert GVFLoss(SETTINGS)(torch.cat([fields, logits], 1), label) > 1


def test_an_unlabelled_class_gets_no_gradient():
    label = torch.cat([draw_disc(15), -torch.ones(1, 1, 48, 56), torch.zeros(1, 1, 48, 56)], 1)
    output = torch.randn(1, 7, 48, 56, generator=torch.Generator().manual_seed(0), requires_grad=True)
    GVFLoss(SETTINGS)(output, label).backward()
    assert output.grad.any((0, 2, 3)).tolist() == [True, True, False, False, True, False, True]


def test_the_subclass_loss_is_the_cross_entropy_inside_the_main_class():
    label = (torch.cat([draw_disc(15), draw_disc(7), draw_disc(3)], 1) > 0.5).float()
    output = torch.zeros(1, 7, 48, 56)
    difference = GVFLoss(replace(SETTINGS, subclass_weight=1))(output, label) - GVFLoss(SETTINGS)(output, label)
    assert difference == pytest.approx(2 * math.log(2), rel=0.01)


@pytest.mark.parametrize("offset", [0, 1])
def test_the_snake_loss_is_the_distance_of_the_fields_boundary(offset):
    field = compute_field_targets(draw_disc(15 + offset), steps=40)
    assert compute_snake_loss(field, draw_disc(15), SnakeConfig()) == pytest.approx(offset, abs=0.1)


def test_orthogonalising_equalises_singular_values():
    matrix = torch.randn(16, 48, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1, 16)[:, None]
    values = torch.linalg.svdvals(orthogonalise_matrix(matrix))
    assert 0.6 < values.min() < values.max() < 1.3
