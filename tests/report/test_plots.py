import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from delineo.core.errors import InputError
from delineo.report.plots import (
    GalleryItem,
    plot_area_scatter,
    plot_bland_altman,
    plot_case_gallery,
    plot_force_field,
    plot_training_curves,
)

pytestmark = pytest.mark.filterwarnings("error")
INVALID_MATHTEXT = r"scan $\nope_{$.png"


@pytest.fixture
def render_plot(tmp_path, monkeypatch):
    """Call a plot, check that it writes exactly one PNG, and return its figure."""
    figures, save = [], Figure.savefig

    def record_figure(figure, *args, **options):
        figures.append(figure)
        save(figure, *args, **options | {"dpi": 30})

    def call_plot(plot, *args, **options):
        plot(*args, **options, path=tmp_path / "plot.png")
        assert [path.name for path in tmp_path.iterdir()] == ["plot.png"]
        with Image.open(tmp_path / "plot.png") as image:
            assert image.format == "PNG"
        return figures.pop()

    monkeypatch.setattr(Figure, "savefig", record_figure)
    return call_plot


def test_scatter_has_the_reference_on_the_x_axis(render_plot):
    (axes,) = render_plot(plot_area_scatter, [1, 2, 3], [2, 4, 6], label=INVALID_MATHTEXT).axes
    assert axes.collections[0].get_offsets().tolist() == [[1, 2], [2, 4], [3, 6]]
    assert axes.get_title() == f"{INVALID_MATHTEXT}\nn = 3, r = 1.000"


def test_bland_altman_marks_the_bias_and_its_limits(render_plot):
    (axes,) = render_plot(plot_bland_altman, [10, 20, 30], [11, 22, 33], label=INVALID_MATHTEXT).axes
    assert [line.get_ydata()[0] for line in axes.lines] == pytest.approx([2, 0.04, 3.96])


@pytest.mark.parametrize("plot", [plot_area_scatter, plot_bland_altman])
def test_small_samples_are_plotted_and_invalid_values_raise(render_plot, plot):
    for values in ([], [5], [0, 0]):
        assert render_plot(plot, values, values, label="Area").axes[0].get_title() == f"Area\nn = {len(values)}"
    for predicted in ([1], [1, np.nan]):
        with pytest.raises(InputError):
            render_plot(plot, [1, 2], predicted, label="Area")


def test_training_curves_show_a_metric_at_its_own_epochs(render_plot):
    figure = render_plot(plot_training_curves, [{"epoch": 1, "loss": 0.9}, {"epoch": 2, "loss": 0.5, "dsc": 0.8}])
    curves = {axes.get_title(): axes.lines[0].get_xydata().tolist() for axes in figure.axes}
    assert curves == {"loss": [[1, 0.9], [2, 0.5]], "dsc": [[2, 0.8]]}


def test_gallery_contours_follow_the_masks_edges(render_plot):
    mask, grey = np.zeros((30, 40), bool), np.zeros((30, 40), np.uint8)
    mask[5:10, 20:] = True
    cases = [
        GalleryItem(INVALID_MATHTEXT, grey, mask, mask),
        GalleryItem("miss", np.dstack([grey] * 3), mask & False, mask),
    ]
    detected_axes, missed_axes = render_plot(plot_case_gallery, cases).axes
    assert (len(detected_axes.collections), len(missed_axes.collections)) == (2, 1)
    assert detected_axes.collections[1].get_paths()[0].get_extents().extents.tolist() == [19.5, 4.5, 39.5, 9.5]
    assert not render_plot(plot_case_gallery, []).axes[0].images


def test_gallery_crops_to_a_small_mask(render_plot):
    mask = np.zeros((200, 400), bool)
    mask[190:, 300:310] = True
    crop = (
        render_plot(plot_case_gallery, [GalleryItem("disc", mask.astype(np.uint8), mask, mask)])
        .axes[0]
        .images[0]
        .get_array()
    )
    assert (crop.shape, crop.sum()) == ((50, 100), 100)


def test_force_field_plot_takes_x_before_y(render_plot):
    field, curve = np.zeros((2, 30, 40)), np.array([[5, 5], [35, 5], [20, 25]])
    assert not render_plot(plot_force_field, np.zeros((30, 40, 3)), field, [], []).axes[2].lines
    field[0] = 1
    arrow_axes, _, contour_axes = render_plot(plot_force_field, np.zeros((30, 40)), field, [curve], [curve]).axes
    assert (arrow_axes.collections[0].U.min(), arrow_axes.collections[0].V.max()) == (1, 0)
    assert contour_axes.lines[1].get_xydata().tolist() == [*curve.tolist(), [5, 5]]
    with pytest.raises(InputError, match=r"\(2, 40, 30\)"):
        render_plot(plot_force_field, np.zeros((40, 30)), field, [], [])
