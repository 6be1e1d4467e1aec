import numpy as np
import pytest

from delineo.cli import main
from delineo.core.annotation import Annotation
from delineo.core.errors import InputError
from delineo.datasets.paired import find_paired_cases
from delineo.datasets.phantoms import head_phantom
from delineo.geometry.ellipse import Ellipse
from delineo.review.dataset import export_dataset


def save_decision(directory, stem, decision, annotation=None):
    directory.save_decision(stem, decision, revision=directory.get_row(stem)["revision"], annotation=annotation)


def test_training_reads_the_accepted_and_corrected_frames(directory, tmp_path, capsys):
    save_decision(directory, "a", "rejected")
    save_decision(
        directory, "site/b", "corrected", Annotation({"head": [Ellipse(400, 270, 90, 60, 0).sample_points()]})
    )
    for stem in ("stack_frame0000", "stack_frame0001"):
        save_decision(directory, stem, "accepted")
    directory.flush()
    assert main(["dataset", str(directory.path), "--output", str(tmp_path / "data")]) == 0
    assert "delineo train fetal-head" in capsys.readouterr().out
    cases, problems = find_paired_cases(tmp_path / "data")
    assert not problems
    assert [case.name for case in cases] == ["site/b.png", "stack_frame0000.png", "stack_frame0001.png"]
    assert cases[0].patient != cases[1].patient == cases[2].patient
    corrected = cases[0].load()
    np.testing.assert_array_equal(corrected.frame.pixels, head_phantom(1).frame.pixels)
    assert corrected.mask.sum() == pytest.approx(np.pi * 90 * 60, rel=0.01)
    assert (corrected.frame.pixel_size.x, corrected.frame.pixel_size.y) == (0.15, 0.15)


def test_refusals_write_nothing(directory, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no accepted or corrected image"):
        export_dataset(directory, tmp_path / "data")
    for stem in ("a", "site/b"):
        save_decision(directory, stem, "accepted")
    with pytest.raises(InputError, match="new or empty"):
        export_dataset(directory, tmp_path)
    monkeypatch.setattr(directory, "has_input", lambda stem: stem == "a")
    with pytest.raises(InputError, match="'site/b' has moved or changed"):
        export_dataset(directory, tmp_path / "data")
    assert [path.name for path in tmp_path.iterdir()] == ["results"]
