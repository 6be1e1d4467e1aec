import numpy as np
import pytest

from delineo.report.formatting import format_column_label, format_measurement


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("head_circumference_mm", 280.3456, "280.3"),
        ("calibre_mm", 0.0812345, "0.0812"),
        ("area_mm2", 2.5, "2.50"),
        ("area_px2", 1234567.8, "1234568"),
        ("center_x_px", -0.01, "0.0"),
        ("tortuosity", np.float32(1.08345), "1.083"),
        ("cephalic_index", 78.345, "78.3"),
        ("pocket_count", 3, "3"),
        ("laterality", "left", "left"),
        ("bpd_mm", None, ""),
        ("bpd_mm", np.nan, ""),
    ],
)
def test_values_are_rounded_by_unit(column, value, expected):
    assert format_measurement(column, value) == expected


def test_labels_show_the_unit():
    labels = map(format_column_label, ["area_mm2", "end_points", "dark_spaces_percent", "mm"])
    assert list(labels) == ["area (mm²)", "end points", "dark spaces (%)", "mm"]
