from types import SimpleNamespace

import pytest

from delineo.runs.frames import map_with_error_isolation
from delineo.runs.pool import create_batches, map_in_threads


@pytest.mark.parametrize(("pixels", "max_in_flight"), [(1000, 17), (12_000_000, 2), (24_000_000, 1)])
def test_outputs_are_ordered_with_few_frames_in_flight(pixels, max_in_flight):
    read = []

    def iterate_items():
        for number in range(100):
            read.append(number)
            yield SimpleNamespace(number=number, pixel_count=pixels)

    outputs = map_in_threads(lambda batch: batch[0].number, create_batches(iterate_items(), 1), thread_count=8)
    in_flight_counts = {number: len(read) - number for number in outputs}
    assert list(in_flight_counts) == list(range(100))
    assert max(in_flight_counts.values()) <= max_in_flight


def test_large_frames_make_small_batches():
    sizes = [10, 10, 10, 10, 12_000_000, 10]
    assert [len(batch) for batch in create_batches((SimpleNamespace(pixel_count=size) for size in sizes), 3)] == [
        3,
        2,
        1,
    ]


def test_one_failing_item_does_not_fail_its_batch():
    earlier = ValueError("unread")
    half, passed, raised, quarter = map_with_error_isolation(
        lambda items: [1 / item for item in items], [2, earlier, 0, 4]
    )
    assert (half, passed, type(raised), quarter) == (0.5, earlier, ZeroDivisionError, 0.25)
