import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, default_collate

from delineo.core.frame import Frame
from delineo.datasets.cases import Case, LabelledImage
from delineo.datasets.label_parsers import LABEL_PARSERS
from delineo.tasks import get_task
from delineo.training.augmentation import RandAffineBatchd, RandIntensityBatchd, blur_images
from delineo.training.cache import cache_case
from delineo.training.sampling import PatchDataset, compute_sampling_weights
from delineo.training.settings import resolve_training_config

Y, X = np.indices((300, 400))
MASK = np.hypot(X - 230, Y - 140) < 60
GEOMETRY_ONLY = {"paint": None, "noise": 0, "blur": 0, "gamma": 0, "colour": 0}


def create_dataset(task_name, rank=0, world_size=1, labels=None, **overrides):
    task = get_task(task_name)
    settings = resolve_training_config(task, [], {"samples": 16, "batch_size": 4, **overrides})
    labelled = LabelledImage(Frame(np.where(MASK, 220, 60).astype(np.uint8)), MASK, **labels or {})
    cached = cache_case(LABEL_PARSERS[task.label_type](labelled), task, settings.recipe, with_hard_negative=True)
    return PatchDataset([Case("a", "a", None)], [cached], settings, rank=rank, world_size=world_size)


def augment_samples(dataset, indices=None):
    settings = dataset.settings
    batch = default_collate([dataset[index] for index in indices or range(len(dataset))])
    return RandIntensityBatchd(settings.augmentation)(RandAffineBatchd(settings.patch, settings.augmentation)(batch))


@pytest.mark.parametrize("task", ["fetal-head", "optic-disc", "oct-fluid"])
def test_a_label_moves_with_its_image(task):
    dataset = create_dataset(task, augmentation=GEOMETRY_ONLY, decoy_share=0)
    batch = augment_samples(dataset)
    assert batch["image"].shape[2:] == batch["label"].shape[2:] == dataset.settings.patch
    assert (batch["label"] > 0.99).any()
    for image, label in zip(batch["image"][:, 0].numpy(), batch["label"][:, 0].numpy(), strict=True):
        if (label > 0.99).any():
            assert np.percentile(image[label > 0.99], 1) > np.percentile(image[label < 0.01], 99)


def test_unlabelled_classes_and_pixels_stay_negative():
    labels = {"class_masks": {"intraretinal": MASK}, "ignore_masks": {"intraretinal": ~MASK}}
    label = augment_samples(create_dataset("oct-fluid", labels=labels, augmentation=GEOMETRY_ONLY))["label"]
    fluid, intraretinal, subretinal = label[..., 20:-20, 20:-20].unbind(1)
    assert (subretinal == -1).all()
    assert (intraretinal[fluid > 0.999] > 0.99).all()
    assert (intraretinal[fluid == 0] == -1).float().mean() > 0.7


def test_a_sample_is_augmented_independently_of_its_batch():
    dataset = create_dataset("optic-disc")
    torch.testing.assert_close(augment_samples(dataset)["image"][5:6], augment_samples(dataset, [5])["image"])


def test_blurring_spreads_an_impulse_by_sigma():
    impulse = torch.zeros(2, 1, 21, 21)
    impulse[..., 10, 10] = 1
    blurred = blur_images(impulse, torch.tensor([0.1, 1.5]).view(2, 1, 1, 1), 6)
    variances = (blurred.sum((1, 2)) * (torch.arange(21) - 10) ** 2).sum(1)
    assert variances.tolist() == pytest.approx([0, 1.5**2], abs=0.01)


def test_samples_repeat_within_an_epoch_and_differ_between_epochs():
    first, second = create_dataset("fetal-head"), create_dataset("fetal-head")
    np.testing.assert_array_equal(first[3]["image"], second[3]["image"])
    second.epoch = 1
    assert not np.array_equal(first[3]["image"], second[3]["image"])


@pytest.mark.slow
def test_batches_do_not_depend_on_the_worker_count():
    serial = DataLoader(create_dataset("fetal-head"), 4)
    parallel = DataLoader(create_dataset("fetal-head"), 4, num_workers=1, persistent_workers=True)
    parallel.dataset.shared_epoch.share_memory_()
    for epoch in (1, 2):
        serial.dataset.epoch = parallel.dataset.epoch = epoch
        for first, second in zip(serial, parallel, strict=True):
            assert torch.equal(first["image"], second["image"])


def test_processes_partition_an_epoch():
    expected = sorted(sample["image"].sum() for sample in create_dataset("fetal-head"))
    assert (
        sorted(sample["image"].sum() for rank in (0, 1) for sample in create_dataset("fetal-head", rank, 2)) == expected
    )


def test_a_data_set_is_sampled_by_the_root_of_its_size_times_its_weight():
    dataset = create_dataset("oct-fluid", set_weights={"small": 3})
    cases = [Case("a", "a", None, source) for source in ["small"] + ["large"] * 16]
    weights = compute_sampling_weights(cases, dataset.cached_cases * 17, dataset.settings)
    assert (weights[0], weights[1:].sum()) == pytest.approx((3, 4))
