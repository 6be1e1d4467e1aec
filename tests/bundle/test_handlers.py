import math

import numpy as np
import pytest
import torch
from ignite.engine import Engine
from monai.data import MetaTensor
from monai.engines import SupervisedEvaluator
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from delineo.bundle.handlers import METRIC_NAMES, SnakeEvaluationHandler
from delineo.contours.gvf import compute_gvf_target
from delineo.geometry.ellipse import Ellipse
from delineo.geometry.polygons import rasterise_polygons
from delineo.measures.biometry import compute_ellipse_circumference

SHAPE = (96, 128)
EMPTY = torch.zeros(1, 1, *SHAPE)


def create_region(contour):
    """A soft region (1, 1, rows, columns)."""
    mask = rasterise_polygons([(contour + 0.5) * 8 - 0.5], (8 * SHAPE[0], 8 * SHAPE[1]))
    return torch.nn.functional.avg_pool2d(torch.tensor(mask).float()[None, None], 8)


def create_circle(radius, x=64, y=48):
    return create_region(Ellipse(x, y, radius, radius, 0).sample_points())


def create_pred(region, initial_region=None):
    """The field of `region`, and the logit of `initial_region`."""
    return torch.cat([compute_gvf_target(region), 20 * (region if initial_region is None else initial_region) - 10], 1)


def run_handler(*outputs, **options):
    engine = Engine(lambda _, batch: batch)
    SnakeEvaluationHandler(**options).attach(engine)
    return engine.run(outputs).metrics


@pytest.mark.parametrize("fit_ellipse", [False, True])
def test_concentric_circles_give_known_scores(fit_ellipse):
    # The region is 4 pixels smaller than the field's circle, so these scores need the snake.
    output = {"pred": create_pred(create_circle(30), create_circle(26)), "label": create_circle(33)}
    metrics = run_handler(output | {"pixel_size": torch.tensor([[0.5, 0.5]])}, fit_ellipse=fit_ellipse)
    assert metrics["aol"] == pytest.approx(30**2 / 33**2, abs=0.01)
    assert metrics["dsc"] == pytest.approx(2 * 30**2 / (30**2 + 33**2), abs=0.005)
    assert metrics["hd_mm"] == pytest.approx(1.5, abs=0.1)
    assert metrics["df_mm"] == -metrics["adf_mm"] == pytest.approx(-3 * math.pi, abs=0.2)
    assert metrics["df_px"] == pytest.approx(2 * metrics["df_mm"])


def test_pixel_size_is_x_then_y():
    output = {"pred": create_pred(create_circle(30, x=68)), "label": create_circle(30)}
    assert run_handler(output | {"pixel_size": torch.tensor([[0.5, 0.1]])})["hd_mm"] == pytest.approx(2, abs=0.1)


def test_without_pixel_size_no_millimetres_are_set():
    metrics = run_handler({"pred": create_pred(create_circle(30)), "label": create_circle(30)})
    assert set(metrics) == {"aol", "dsc", "hd_px", "df_px", "adf_px"}


def test_miss_is_scored_and_empty_pair_is_excluded():
    size = torch.tensor([[0.2, 0.1]])
    miss = {"pred": create_pred(EMPTY), "label": create_circle(30), "pixel_size": size}
    metrics = run_handler(miss, miss | {"label": EMPTY})
    assert (metrics["dsc"], metrics["hd_mm"]) == (0, pytest.approx(math.hypot(25.6, 9.6)))
    assert metrics["df_mm"] == pytest.approx(-compute_ellipse_circumference(6, 3), abs=0.05)
    assert run_handler({"pred": create_pred(create_circle(30)), "label": EMPTY}) == {"aol": 0, "dsc": 0}


def test_concave_region_is_followed_and_smaller_region_is_ignored():
    corners = [(20, 20), (100, 20), (100, 70), (80, 70), (80, 35), (40, 35), (40, 70), (20, 70)]
    region = create_region(np.add(corners, 0.5))
    output = {"pred": create_pred(region + create_circle(6, 115, 10)), "label": region}
    assert run_handler(output, snake={"alpha": 0.1})["dsc"] > 0.99


@pytest.mark.parametrize("convert", [lambda mask: mask, lambda mask: mask[:, 0], lambda mask: mask.byte() * 255])
def test_label_encodings_give_equal_scores(convert):
    pred, mask = create_pred(create_circle(30)), create_circle(32) > 0.5
    expected = run_handler({"pred": pred, "label": mask.float()})
    assert run_handler({"pred": MetaTensor(pred), "label": convert(mask)}) == expected


def test_means_are_over_images_and_reset_for_each_epoch():
    pred, labels = create_pred(create_circle(30)), torch.cat([create_circle(radius) for radius in (27, 30, 35)])
    engine = Engine(lambda _, label: {"pred": pred.expand(len(label), -1, -1, -1), "label": label})
    SnakeEvaluationHandler().attach(engine)
    engine.run([labels[:1]])
    assert engine.run([labels[:2], labels[2:]]).metrics["adf_px"] == pytest.approx(2 * math.pi * 8 / 3, abs=0.3)


@pytest.mark.parametrize("decollate", [False, True])
def test_monai_evaluator_supplies_pixel_size_from_its_batch(decollate):
    batch = {"image": create_pred(create_circle(30)), "label": create_circle(33), "pixel_size": torch.ones(1, 2) / 2}
    handlers = [SnakeEvaluationHandler()]
    evaluator = SupervisedEvaluator("cpu", [batch], torch.nn.Identity(), val_handlers=handlers, decollate=decollate)
    evaluator.run()
    assert evaluator.state.metrics["hd_mm"] == pytest.approx(1.5, abs=0.1)


@pytest.mark.parametrize("fit_ellipse", [False, True])
def test_iteration_uses_no_host_tensor_and_no_float64(fit_ellipse):
    class RejectHostTensors(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            for tensor in filter(torch.is_tensor, tree_leaves((args, kwargs, result))):
                # A Python number becomes a tensor without dimensions.
                assert tensor.ndim == 0 or (tensor.is_meta and tensor.dtype != torch.float64), function
            return result

    # The meta device holds no data, so reading any value raises.
    shapes = {"pred": (2, 3, 20, 24), "label": (2, 1, 20, 24), "pixel_size": (2, 2)}
    engine, handler = Engine(lambda *_: None), SnakeEvaluationHandler({"max_steps": 2}, fit_ellipse=fit_ellipse)
    engine.state.output = {key: torch.zeros(shape, device="meta") for key, shape in shapes.items()}
    handler.update_totals(engine)
    with RejectHostTensors():
        handler.update_totals(engine)
    assert handler.totals.is_meta


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_scores_equal_cpu_scores():
    tensors = create_pred(create_circle(30), create_circle(27)), create_circle(33), torch.tensor([[0.2, 0.1]])
    expected = SnakeEvaluationHandler().compute_scores(*tensors)
    actual = SnakeEvaluationHandler().compute_scores(*(tensor.cuda() for tensor in tensors))
    for name in METRIC_NAMES:
        assert actual[name].item() == pytest.approx(expected[name].item(), rel=0.005)


@pytest.mark.parametrize(
    ("key", "shape"), [("pred", (1, 1, *SHAPE)), ("label", (1, 1, *SHAPE[::-1])), ("pixel_size", (2, 1))]
)
def test_wrong_shape_raises_with_key_and_shape(key, shape):
    with pytest.raises(ValueError, match=rf"Expected {key} of shape .* got \({shape[0]}, {shape[1]}"):
        run_handler({"pred": create_pred(EMPTY), "label": EMPTY, key: torch.zeros(shape)})
