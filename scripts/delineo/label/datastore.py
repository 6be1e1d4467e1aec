"""The directory of images, in which labels are upright PNG files under `labels/TAG`."""

import logging
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from monailabel.datastore.local import LocalDatastore

from delineo.core.errors import InputError, validate_choice
from delineo.core.frame import PixelSize
from delineo.datasets.cases import Case
from delineo.datasets.label_files import read_labelled_image
from delineo.datasets.paired import PIXEL_SIZES
from delineo.io.discovery import find_images
from delineo.io.images import count_frames
from delineo.io.masks import encode_png
from delineo.io.names import get_image_stem
from delineo.io.tables.pixel_sizes import PixelSizeTable, read_pixel_sizes
from delineo.label.submissions import Submission, read_submission

log = logging.getLogger("delineo")

FINAL_TAG = "final"
"""The tag under which clients submit. Here it stands for `TASK` or `TASK-CLASS`, which is the tag that is stored."""


class LabelDatastore(LocalDatastore):
    """`class_labels` maps each task to the tags of its further classes, and each tag to its class."""

    def __init__(self, directory: Path, class_labels: Mapping[str, Mapping[str, str]]) -> None:
        self.directory, self.class_labels, self.tasks = directory, class_labels, list(class_labels)
        self.tags = [*self.tasks, *(tag for tags in class_labels.values() for tag in tags)]
        self._cached_table: tuple[int, PixelSizeTable] | None = None
        super().__init__(str(directory))

    def _to_id(self, file: str) -> tuple[str, str]:
        return get_image_stem(file), file.removeprefix(get_image_stem(file))

    def _list_files(self, path: str, patterns: object) -> list[str]:
        """The images directly in a directory, whatever their suffix."""
        names: dict[str, str] = {}
        for source in find_images([Path(path)], exclude=self.directory / "labels").images:
            if "/" in source.name or not source.path.is_file():
                continue
            if (first := names.setdefault(get_image_stem(source.name), source.name)) != source.name:
                log.warning("%s and %s have the same id, so only one is served: rename the other.", first, source.name)
        return list(names.values())

    def validate_image_id(self, image: str) -> None:
        if not self.get_image_uri(image):
            self.refresh()
        if not self.get_image_uri(image):
            raise InputError(f"There is no image {image!r}. An image's id is its file's name without the suffix.")

    def get_listed_pixel_size(self, path: Path) -> PixelSize | None:
        """The pixel size that the directory's table gives for one of its images."""
        if path.parent != self.directory or not (table := self.directory / PIXEL_SIZES).exists():
            return None
        if not self._cached_table or self._cached_table[0] != table.stat().st_mtime_ns:
            self._cached_table = table.stat().st_mtime_ns, read_pixel_sizes(table)
        return self._cached_table[1].get_pixel_size(path.name)

    def get_image_uri(self, image_id: str) -> str:
        """Links are not followed, so that an image keeps its name in the table of pixel sizes."""
        entry = self._datastore.objects.get(image_id)
        return str(self.directory / (image_id + entry.image.ext)) if entry else ""

    def get_path_and_pixel_size(self, image: str) -> tuple[Path, PixelSize | None]:
        path = Path(self.get_image_uri(image))
        return path, self.get_listed_pixel_size(path)

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        if Path(image_id).name != image_id or image_id[:1] in ("", "."):
            raise InputError(f"An image's id is a plain file name, which {image_id!r} is not.")
        self.refresh()
        if self.get_image_uri(image_id) or (self.directory / image_id).exists():
            raise InputError(f"The id {image_id!r} already exists: choose another.")
        validate_single_frame(Path(image_filename))
        return super().add_image(image_id, image_filename, msgspec.convert(image_info, dict))

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        validate_choice("tag", label_tag, [FINAL_TAG, *self.tags])
        self.validate_image_id(image_id)
        validate_single_frame(image := Path(self.get_image_uri(image_id)))
        tags, default_tags = (self.tags, self.tasks) if label_tag == FINAL_TAG else ([label_tag], [label_tag])
        submission = msgspec.convert(label_info, Submission)
        mask, tag = read_submission(image, Path(label_filename), submission, tags, default_tags)
        with tempfile.NamedTemporaryFile(suffix=".png") as png_file:
            Path(png_file.name).write_bytes(encode_png(mask))
            return super().save_label(image_id, png_file.name, tag, label_info)

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        """`final` finds an image's label if it has only one."""
        labelled = [task for task in self.tasks if self._datastore.label(label_id, task)]
        return super().get_label_uri(
            label_id, labelled[0] if label_tag == FINAL_TAG and len(labelled) == 1 else label_tag
        )

    def get_labeled_images(self, label_tag: str | None = None, labels: object = None) -> list[str]:
        tags = [label_tag] if label_tag else self.tasks
        return [image for image in self.list_images() if any(self._datastore.label(image, tag) for tag in tags)]

    def get_unlabeled_images(self, label_tag: str | None = None, labels: object = None) -> list[str]:
        return sorted({*self.list_images()} - {*self.get_labeled_images(label_tag)})

    def datalist(self, full_path: bool = True) -> list[dict[str, str]]:
        return [
            {"image": self.get_image_uri(image), "label": self.get_label_uri(image, task)}
            for task in self.tasks
            for image in self.get_labeled_images(task)
        ]

    def list_cases(self, task: str) -> list[Case]:
        """Each image that has a label for this task, with those of its further classes, as a patient of its own."""
        self.refresh()
        cases = []
        for image in sorted(self.get_labeled_images(task)):
            path, size = self.get_path_and_pixel_size(image)
            label = Path(self.get_label_uri(image, task))
            class_labels = {
                class_name: Path(uri)
                for tag, class_name in self.class_labels[task].items()
                if (uri := self.get_label_uri(image, tag))
            }
            load = partial(read_labelled_image, path, label, pixel_size=size, class_labels=class_labels)
            cases.append(Case(path.name, image, load, class_names=tuple(class_labels)))
        return cases


def validate_single_frame(path: Path) -> None:
    if (count := count_frames(path)) != 1:
        raise InputError(f"The image has {count} frames: give each frame to label a file of its own.")
