"""The active learning strategy, which selects the next image to label."""

import logging
from collections.abc import Hashable
from typing import Any

import msgspec
from monailabel.interfaces.tasks.strategy import Strategy

from delineo.core.errors import InputError
from delineo.label.datastore import LabelDatastore
from delineo.label.history import FineTuningHistory

log = logging.getLogger("delineo")


class Request(msgspec.Struct):
    skip: frozenset[str] = frozenset()


class HighestUncertaintyStrategy(Strategy):
    """An image's `doubt` is recomputed only when it, its pixel size or the model has changed."""

    def __init__(self, history: FineTuningHistory) -> None:
        super().__init__(f"The image without a {history.task} label whose result has the highest doubt")
        self.history = history
        self.cached_doubts: dict[Hashable, float | None] = {}

    def __call__(self, request: dict[str, Any], datastore: LabelDatastore) -> dict[str, Any] | None:
        skip, segmenter = msgspec.convert(request, Request).skip, self.history.get_segmenter()
        datastore.refresh()
        doubts, initial_cache_size = {}, len(self.cached_doubts)
        for image in sorted({*datastore.get_unlabeled_images(self.history.task)} - skip):
            path, size = datastore.get_path_and_pixel_size(image)
            key = segmenter.model.digest, path, path.stat().st_mtime_ns, path.stat().st_size, size
            if key not in self.cached_doubts:
                try:
                    self.cached_doubts[key] = segmenter(path, pixel_size=size).doubt
                except InputError as error:
                    log.warning("%s is skipped: %s", image, error)
                    self.cached_doubts[key] = None
            if (doubt := self.cached_doubts[key]) is not None:
                doubts[image] = doubt
        if not doubts:
            return None
        selected_image = max(doubts, key=doubts.__getitem__)
        return {
            "id": selected_image,
            "doubt": doubts[selected_image],
            "newly_scored": len(self.cached_doubts) - initial_cache_size,
        }
