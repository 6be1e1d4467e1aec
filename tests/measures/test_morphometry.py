"""Drawn vessels with known answers. Run this file with Python to print the table of errors in the manual."""

import itertools

import numpy as np
import pytest

from delineo.core.errors import InputError
from delineo.measures.morphometry import Morphometry, measure_vessels

WIDTHS = (1.5, 3, 6, 14)


def create_line(start, end):
    return np.array([start, end], complex)


def create_arc(radius, degrees):
    return radius * np.exp(1j * np.radians(np.linspace(0, degrees, degrees // 3 + 1)))


def create_rays(*degrees):
    return [create_line(0, 110 * np.exp(1j * np.radians(angle))) for angle in degrees]


SINE_X = np.linspace(-110, 110, 111)
# Each shape's segments as paths of x + iy, its end points and its branch points.
SHAPES = {
    "line": ([create_line(-110, 110)], 2, 0),
    "arc": ([create_arc(90, 180)], 2, 0),
    "sine wave": ([SINE_X + 18j * np.sin(SINE_X * np.pi / 55)], 2, 0),
    "Y": (create_rays(180, 35, -35), 3, 1),
    "X at 90°": (create_rays(0, 90, 180, 270), 4, 1),
    "X at 60°": (create_rays(0, 60, 180, 240), 4, 1),
    "X at 30°": (create_rays(0, 30, 180, 210), 4, 1),
    "ring": ([create_arc(90, 360)], 0, 0),
}


def draw_paths(paths, width, *, degrees=0.0, scale=1.0):
    """The pixels whose centres lie within half the width of a path, on a square of 256 px times the scale."""
    size, radius = round(256 * scale), width * scale / 2
    mask = np.zeros((size, size), bool)
    for path in paths:
        for a, b in itertools.pairwise(path * scale * np.exp(1j * np.radians(degrees)) + size / 2 * (1 + 1j) + 0.2j):
            top, left = (max(int(min(pair) - radius), 0) for pair in ((a.imag, b.imag), (a.real, b.real)))
            bottom, right = (min(int(max(pair) + radius) + 2, size) for pair in ((a.imag, b.imag), (a.real, b.real)))
            offset = np.arange(left, right) + 1j * np.arange(top, bottom)[:, None] - a
            mask[top:bottom, left:right] |= np.abs(offset - np.clip((offset / (b - a)).real, 0, 1) * (b - a)) < radius
    return mask


def measure_mask(mask):
    return measure_vessels(mask, np.ones_like(mask))


def compute_errors(shape, width, degrees, scale=1.0):
    """Length (%), calibre (px), tortuosity (%), and whether the counts are wrong."""
    paths, ends, branches = SHAPES[shape]
    morphometry = measure_mask(draw_paths(paths, width, degrees=degrees, scale=scale))
    length = np.abs(np.diff(paths[0])).sum()
    return (
        100 * (morphometry.length / (scale * length * len(paths)) - 1),
        morphometry.calibre - scale * width,
        100 * (morphometry.tortuosity * abs(paths[0][-1] - paths[0][0]) / length - 1) if ends else 0,
        (morphometry.end_points, morphometry.branch_points, len(morphometry.segments)) != (ends, branches, len(paths)),
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("width", WIDTHS)
def test_measurements_match_drawn_shapes_at_any_angle_and_size(shape, width):
    for degrees, scale in [(4, 1), (22.5, 1), (41, 1), (77, 1), (110, 1.5), (152, 2)]:
        length, calibre, tortuosity, miscounted = compute_errors(shape, width, degrees, scale)
        assert abs(length) < 3
        assert abs(calibre) < 0.4
        assert abs(tortuosity) < 1.6
        assert not miscounted


@pytest.mark.parametrize("width", [1, 2, 3, 8])
def test_horizontal_bar_has_its_drawn_width(width):
    mask = np.zeros((40, 200), bool)
    mask[10 : 10 + width] = True
    morphometry = measure_mask(mask)
    (segment,) = morphometry.segments
    assert morphometry.density == width / 40
    assert (segment.calibre, segment.tortuosity) == pytest.approx((width, 1), abs=0.03)
    assert sorted([segment.start_x, segment.end_x]) == pytest.approx([0, 199], abs=width / 2)
    assert [segment.start_y, segment.end_y] == pytest.approx([9.5 + width / 2] * 2, abs=0.5)


def test_a_thin_branch_keeps_its_own_calibre_and_means_are_weighted_by_length():
    morphometry = measure_mask(
        draw_paths([create_line(-100, 100)], 12, degrees=20) | draw_paths([create_line(0, 60j)], 2, degrees=20)
    )
    assert [segment.length for segment in morphometry.segments] == pytest.approx([100, 100, 60], abs=3)
    assert [segment.calibre for segment in morphometry.segments] == pytest.approx([12, 12, 2], abs=0.2)
    assert morphometry.calibre == pytest.approx((200 * 12 + 60 * 2) / 260, abs=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_rough_edges_and_small_holes_add_no_ends_or_branches(seed):
    paths, generator = SHAPES["Y"][0], np.random.default_rng(seed)
    core, body, fringe = (draw_paths(paths, width, degrees=25 * seed) for width in (6, 10, 12))
    noise = generator.random(body.shape)
    morphometry = measure_mask((body | (fringe & (noise < 0.3))) & ~(core & (noise < 0.03)))
    assert (morphometry.end_points, morphometry.branch_points) == (3, 1)
    assert morphometry.length == pytest.approx(330, rel=0.04)


@pytest.mark.parametrize(("gap", "segments"), [(2, 1), (10, 2)])
def test_only_a_small_break_is_bridged(gap, segments):
    mask = draw_paths([create_line(-100, 100)], 1.5, degrees=20)
    mask[:, 120 : 120 + gap] = False
    assert len(measure_mask(mask).segments) == segments


def test_close_parallel_vessels_remain_separate():
    mask = np.zeros((20, 100), bool)
    mask[[8, 10], 10:90] = True
    assert [segment.length for segment in measure_mask(mask).segments] == pytest.approx([79, 79])


def test_a_row_of_close_branches_is_not_one_junction():
    mask = np.zeros((60, 200), bool)
    mask[10:18] = mask[10:50, 20:180:8] = True
    assert measure_mask(mask).branch_points == 20


@pytest.mark.parametrize("degrees", [30, 60, 90])
def test_consecutive_forks_are_not_a_crossing(degrees):
    branch = 80 * np.exp(1j * np.radians(degrees))
    paths = [create_line(-110, 110), create_line(-10, branch - 10), create_line(15, branch.conjugate() + 15)]
    assert measure_mask(draw_paths(paths, 5, degrees=10)).branch_points == 2


def test_a_loop_has_no_tortuosity_and_is_excluded_from_the_mean():
    assert measure_mask(draw_paths([create_arc(40, 360)], 4)).tortuosity is None
    morphometry = measure_mask(draw_paths([create_arc(40, 360), create_line(40, 110)], 4))
    assert (morphometry.end_points, morphometry.branch_points) == (1, 1)
    assert [segment.tortuosity for segment in morphometry.segments] == [None, morphometry.tortuosity]
    assert morphometry.tortuosity == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("degrees", "scale"), [(0, 3), (30, 3), (45, 2)])
def test_fractal_dimension_matches_known_curves(degrees, scale):
    koch = create_line(-120, 120)
    for _ in range(4):
        motif = np.array([0, 1 / 3, 0.5 + 1j * 3**0.5 / 6, 2 / 3])
        koch = np.append(koch[:-1, None] + np.diff(koch)[:, None] * motif, koch[-1])
    # Pixels cannot hold the Koch curve's finest bends, so it reads low.
    for path, dimension in [(create_line(-120, 120), 1), (create_arc(110, 360), 1), (koch, np.log(4) / np.log(3))]:
        morphometry = measure_mask(draw_paths([path], 0.7, degrees=degrees, scale=scale))
        assert morphometry.fractal_dimension == pytest.approx(dimension, abs=0.1 if path is koch else 0.04)


def test_only_the_field_of_view_is_measured():
    mask, fov_mask = np.zeros((2, 100, 200), bool)
    mask[50:53] = fov_mask[:, :100] = True
    morphometry = measure_vessels(mask, fov_mask)
    assert (morphometry.density, morphometry.length) == pytest.approx((0.03, 100), rel=0.04)


def test_masks_without_a_centre_line_have_no_segments():
    mask = np.zeros((10, 10), bool)
    assert measure_mask(mask) == measure_vessels(~mask, mask) == Morphometry(0, 0, None, None, None, 0, 0, (), None)
    mask[4:6, 4:6] = True
    assert measure_mask(mask) == Morphometry(0.04, 0, None, None, None, 0, 0, (), None)


def test_any_mask_gives_finite_numbers_and_is_not_modified():
    generator = np.random.default_rng(0)
    for _ in range(150):
        mask = np.asfortranarray(generator.random(generator.integers(1, 50, size=2)) < generator.random())
        original = mask.copy()
        morphometry = measure_mask(mask)
        assert np.array_equal(mask, original)
        assert morphometry.length == pytest.approx(sum(segment.length for segment in morphometry.segments))
        for segment in morphometry.segments:
            assert 0 < segment.length < np.inf
            assert 0 < segment.calibre < np.inf
            assert segment.tortuosity is None or 1 <= segment.tortuosity < np.inf


def test_wrong_shapes_are_rejected():
    with pytest.raises(InputError, match="rows, columns"):
        measure_mask(np.zeros((4, 4, 3), bool))
    with pytest.raises(InputError, match="field_of_view"):
        measure_vessels(np.zeros((4, 4), bool), np.ones((1, 4), bool))


if __name__ == "__main__":
    print("| Shape | Length, % | Calibre, px | Tortuosity, % | Right counts |\n|---|---|---|---|---|")
    for name in SHAPES:
        table = np.array([compute_errors(name, width, degrees) for width in WIDTHS for degrees in np.arange(1, 180, 4)])
        cells = [f"{column.mean():+.2f} ({np.abs(column).max():.2f})" for column in table.T[:3]]
        print(f"| {name} | {' | '.join(cells)} | {np.sum(table[:, 3] == 0)} of {len(table)} |")
