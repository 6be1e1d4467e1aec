import cv2
import numpy as np
import pytest

from delineo.core.errors import InputError
from delineo.review.segments import switch_segment


def draw_lines(*lines):
    canvas = np.zeros((120, 160), np.uint8)
    for start, end in lines:
        cv2.line(canvas, start, end, 1, 4)
    return canvas.astype(bool)


@pytest.fixture
def masks():
    """A forked artery, a vein that crosses its trunk, and an unclassified vessel."""
    artery = draw_lines(((10, 60), (90, 60)), ((90, 60), (150, 20)), ((90, 60), (150, 100)))
    vein = draw_lines(((40, 10), (40, 110)))
    return {"vessel": artery | vein | draw_lines(((70, 110), (110, 110))), "artery": artery, "vein": vein}


def test_switching_a_branch_leaves_the_rest_of_its_tree(masks):
    switched = switch_segment(masks, (120, 40), 3)
    assert switched["vein"][[47, 27], [110, 140]].all() and not switched["artery"][:50].any()
    np.testing.assert_array_equal(switched["artery"][:, :85], masks["artery"][:, :85])
    np.testing.assert_array_equal(switched["artery"][66:], masks["artery"][66:])
    np.testing.assert_array_equal(switched["artery"] | switched["vein"], masks["artery"] | masks["vein"])


def test_segment_continues_through_a_crossing(masks):
    switched = switch_segment(masks, (44, 20), 3)
    assert not switched["vein"].any()
    np.testing.assert_array_equal(switched["artery"], masks["artery"] | masks["vein"])


def test_unclassified_segment_becomes_an_artery_and_then_a_vein(masks):
    masks |= switch_segment(masks, (90, 110), 3)
    assert masks["artery"][110, 70:110].all()
    masks |= switch_segment(masks, (90, 110), 3)
    assert masks["vein"][110, 70:110].all() and not masks["artery"][110].any()


def test_click_on_the_background_raises(masks):
    with pytest.raises(InputError, match=r"no vessel within 3 px of \(80, 20\)"):
        switch_segment(masks, (80, 20), 3)
