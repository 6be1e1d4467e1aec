"""Train the modality classifier that ships as `models/image-kind`."""

from collections.abc import Sequence

from delineo.quality.modality import CLASSIFIER_NAME
from delineo.studies.common import Study
from delineo.training.modality_classifier import train_modality_classifier

PARTS = (CLASSIFIER_NAME,)


def run(study: Study, parts: Sequence[str]) -> None:
    train_modality_classifier(study.data, study.output / "models" / CLASSIFIER_NAME)
