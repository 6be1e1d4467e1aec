"""Batches and threads whose memory is bounded by the pixels in flight, not by the number of images or cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from delineo.runs.frames import FrameWorkItem

MAX_PIXELS_IN_FLIGHT = 20_000_000


def create_batches(items: Iterable[FrameWorkItem], batch_size: int) -> Iterator[list[FrameWorkItem]]:
    """Lists of `batch_size` items, or of fewer if their frames are large."""
    batch: list[FrameWorkItem] = []
    for item in items:
        batch.append(item)
        if len(batch) >= batch_size or _count_pixels(batch) >= MAX_PIXELS_IN_FLIGHT / 2:
            yield batch
            batch = []
    if batch:
        yield batch


def map_in_threads[T](
    process_batch: Callable[[list[FrameWorkItem]], T], batches: Iterable[list[FrameWorkItem]], thread_count: int
) -> Generator[T]:
    """The output for each batch, in order. Further batches are prefetched up to `MAX_PIXELS_IN_FLIGHT`."""
    in_flight: deque[tuple[Future[T], int]] = deque()
    executor = ThreadPoolExecutor(thread_count)
    try:
        for batch in batches:
            in_flight.append((executor.submit(process_batch, batch), _count_pixels(batch)))
            while in_flight and (
                in_flight[0][0].done()
                or len(in_flight) > 2 * thread_count
                or sum(pixel_count for _, pixel_count in in_flight) > MAX_PIXELS_IN_FLIGHT
            ):
                yield in_flight.popleft()[0].result()
        for future, _ in in_flight:
            yield future.result()
    finally:
        executor.shutdown(cancel_futures=True)


def _count_pixels(batch: list[FrameWorkItem]) -> int:
    return sum(item.pixel_count for item in batch)
