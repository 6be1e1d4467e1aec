"""Sub-pixel widths, artery and vein labels, trunks, central equivalents and the rim, on drawings."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from delineo.geometry.ellipse import Ellipse
from delineo.measures.artery_vein import classify_chains, create_artery_map, split_tree
from delineo.measures.optic_nerve import clip_contour, measure_cup
from delineo.measures.vessel_tree import trace_vessel_tree
from delineo.measures.zones import Zone, compute_central_equivalent, measure_trunk_widths

CENTRE = 150 + 150j
ZONE = Zone.from_disc("B", CENTRE, 40)


def draw_probability(*vessels):
    """A map that crosses 0.5 at the edge of each (width, point, point, …), with points relative to `CENTRE`."""
    position = np.arange(300) + 1j * np.arange(300)[:, None] - CENTRE
    depth = np.full(position.shape, -20.0)
    for width, *points in vessels:
        for start, end in itertools.pairwise(points):
            along = np.clip(((position - start) / (end - start)).real, 0, 1)
            depth = np.maximum(depth, width / 2 - np.abs(position - start - along * (end - start)))
    return (0.5 + 0.5 * np.tanh(depth)).astype(np.float32)


def trace_probability(probability):
    return trace_vessel_tree(probability > 0.5, probability)


@pytest.mark.parametrize("width", [2.3, 3.5, 4.75, 8.2])
@pytest.mark.parametrize("direction", [1, 1j, np.exp(0.4j), np.exp(0.25j * np.pi)])
def test_width_is_not_rounded_to_whole_pixels(width, direction):
    tree = trace_probability(draw_probability((width, -120 * direction, 120 * direction)))
    assert tree.compute_calibre() == pytest.approx(width, abs=0.12)


def test_calibre_of_the_widest_segments_ignores_further_thin_vessels():
    wide = (8, -100 - 50j, 100 - 50j), (6, -100, 100)
    for vessels in (wide, (*wide, (2, -100 + 50j, 100 + 50j))):
        assert trace_probability(draw_probability(*vessels)).compute_calibre(300) == pytest.approx(22 / 3, abs=0.1)


@pytest.mark.parametrize("degrees", [90, 60, 25])
def test_an_artery_is_one_chain_through_a_crossing(degrees):
    direction = np.exp(1j * np.radians(degrees))
    artery, vein = draw_probability((5, -120, 120)), draw_probability((9, -120 * direction, 120 * direction))
    tree = trace_probability(np.maximum(artery, vein))
    arteries, veins = split_tree(tree, classify_chains(tree, artery * (1 - vein), vein))
    assert arteries.line.chain_length == pytest.approx([240], rel=0.03)
    assert veins.line.chain_length == pytest.approx([240], rel=0.03)
    assert (arteries.compute_calibre(), veins.compute_calibre()) == pytest.approx((5, 9), abs=0.3)


def test_branches_of_a_mislabelled_trunk_are_not_one_tortuous_vessel():
    artery, vein = draw_probability((5, 110 + 50j, 0, 110 - 50j)), draw_probability((6, -120, 0))
    tree = trace_probability(np.maximum(artery, vein))
    arteries, _ = split_tree(tree, classify_chains(tree, artery, vein))
    assert arteries.chain_tortuosity == pytest.approx([1, 1], abs=0.01)


def test_touching_artery_and_vein_keep_their_own_labels_and_widths():
    artery, vein = draw_probability((5, -120 - 3j, 120 + 37j)), draw_probability((8, -120 + 3j, 120 + 43j))
    tree = trace_probability(np.maximum(artery, vein))
    labels = classify_chains(tree, artery, vein)
    assert [part.compute_calibre() for part in split_tree(tree, labels)] == pytest.approx([5, 8], abs=0.5)
    artery_map = create_artery_map(tree, labels, artery, vein)
    assert artery_map[artery > 0.9].all()
    assert not artery_map[vein > 0.9].any()


@pytest.mark.parametrize(
    ("fork_radius", "expected"), [(60, [6, 5]), (84, [9]), (100, [9]), (115, [9]), (130, [9])], ids=str
)
def test_a_vessel_that_forks_inside_the_zone_counts_once_by_its_trunk(fork_radius, expected):
    vessels = (9, 30, fork_radius), (6, fork_radius, fork_radius + 70 + 45j), (5, fork_radius, fork_radius + 70 - 45j)
    widths = measure_trunk_widths(trace_probability(draw_probability(*vessels)), ZONE)
    assert widths == pytest.approx(expected, abs=0.3)


def test_fragments_do_not_count_and_a_broken_vessel_counts_once():
    broken = (7, 30, 96), (7, 110, 145), (5, -30, -70), (5, -84, -145)
    fragments = (4, 100j - 15, 100j + 15), (4, -30j, -86j)
    widths = measure_trunk_widths(trace_probability(draw_probability(*broken, *fragments)), ZONE)
    assert widths == pytest.approx([7, 5], abs=0.3)


def test_central_equivalents_match_published_values():
    assert compute_central_equivalent([100] * 6, 0.88) == pytest.approx(174.84, abs=0.005)
    assert compute_central_equivalent([100] * 6 + [99, 3], 0.95) == pytest.approx(213.76, abs=0.005)
    assert compute_central_equivalent([100] * 5, 0.88) is None


def test_central_equivalent_pairs_the_widest_with_the_narrowest():
    largest, middle, smallest = 0.88 * np.hypot([60, 50, 40], [10, 20, 30])
    expected = 0.88 * np.hypot(0.88 * np.hypot(largest, smallest), middle)
    assert compute_central_equivalent([30, 60, 10, 50, 20, 40], 0.88) == pytest.approx(expected)


@given(st.floats(0, 2 * np.pi), st.floats(0, 25), st.floats(5, 20))
def test_rim_widths_match_the_chords_of_a_displaced_cup(direction, offset, radius):
    centre = offset * np.exp(1j * direction)
    cup = Ellipse(centre.real, centre.imag, radius, radius, 0).sample_points()
    rays = np.exp(1j * np.radians(np.arange(-44.95, 315, 0.1)))
    along, across = (centre / rays).real, (centre / rays).imag
    half_chord = np.sqrt(np.maximum(radius**2 - across**2, 0))
    expected = 50 - np.maximum(along + half_chord, 0) + np.maximum(along - half_chord, 0)
    geometry = measure_cup(Ellipse(0, 0, 50, 50, 0).sample_points(), cup)
    assert list(geometry.rim_widths) == ["right", "inferior", "left", "superior"]
    assert list(geometry.rim_widths.values()) == pytest.approx(expected.reshape(4, -1).mean(axis=1), abs=0.25)


def test_clipping_moves_only_the_points_outside_the_boundary():
    cup = Ellipse(30, 0, 30, 30, 0).sample_points()
    clipped = clip_contour(cup, Ellipse(0, 0, 50, 50, 0).sample_points())
    assert np.hypot(*clipped.T) == pytest.approx(np.minimum(np.hypot(*cup.T), 50), abs=0.01)
