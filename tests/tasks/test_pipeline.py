"""The pipeline around a stand-in network that segments by intensity, so that the answers are known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from msgspec import convert

from delineo.core.annotation import Annotation
from delineo.core.config import ModelConfig
from delineo.core.errors import InputError
from delineo.core.frame import Frame, PixelSize
from delineo.geometry.ellipse import Ellipse
from delineo.geometry.grid import resize_image
from delineo.geometry.polygons import compute_area, compute_dice, rasterise_polygons
from delineo.inference.pipeline import Pipeline
from delineo.measures.biometry import compute_ellipse_circumference
from delineo.tasks import get_task, load_pipeline

BACKGROUND, OBJECT = 60, 220
HEAD = Ellipse(410.3, 262.7, 200, 160, 0.5)
OCT_SIZE, OCT_SHAPE, OCT_CLASSES = PixelSize(0.01, 0.004), (420, 630), ["fluid", "intraretinal", "subretinal"]
CONTOUR_NETWORK = {"network": {"outputs": "field+region"}, "snake": {"alpha": 0.02, "points": 200, "max_steps": 600}}
RECIPES = {
    "fetal-head": CONTOUR_NETWORK | {"preprocessing": {"grid": [160, 192], "close_grid": 160, "close_below": 48}},
    "optic-disc": CONTOUR_NETWORK | {"preprocessing": {"grid": [192, 192], "close_grid": 128, "close_fill": 0.55}},
    "oct-fluid": CONTOUR_NETWORK | {"preprocessing": {"grid": [224, 320]}},
    "objects": CONTOUR_NETWORK | {"preprocessing": {"grid": [256, 256]}},
    "coronary-vessels": {"network": {}, "preprocessing": {"grid": [448, 448]}},
    "vessels": {"network": {}, "preprocessing": {"grid": [256, 256]}},
}


def draw_frame(*contours, shape=(540, 800), size=None, **options):
    pixels = np.where(rasterise_polygons(contours, shape), OBJECT, BACKGROUND if contours else 0)
    return Frame(pixels.astype(np.uint8), size, **options)


def create_rectangle(left, top, right, bottom):
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - 0.5


def create_pipeline(task, **recipe):
    config = convert({"task": task, "check_kind": False, **RECIPES[task], **recipe}, ModelConfig)
    return Pipeline(get_task(task), config)


def compute_bright_coverage(image):
    """The fraction of each pixel that the brightest level covers."""
    levels, counts = np.unique(image, return_counts=True)
    background = max(levels[:-1][counts[:-1] > 1000], default=levels[-1])
    return ((image - background) / (levels[-1] - background + 1e-6)).clip(0, 1)


def create_predictor(config, class_masks=None):
    """Predicts bright regions, or for a class in `class_masks` that mask, which covers the whole grid."""

    def predict_image(image):
        output = np.zeros((config.out_channels, *image.shape), np.float32)
        for name, channel in config.logit_channels.items():
            if name in (class_masks or {}):
                coverage = resize_image(class_masks[name].astype(np.float32), image.shape[::-1])
            else:
                coverage = compute_bright_coverage(image)
            output[channel] = 12 * (2 * coverage - 1)
            if name in config.field_channels:
                blurred = cv2.GaussianBlur(coverage, (0, 0), 1)
                output[config.field_channels[name]] = 20 * (0.5 - blurred) * np.stack(np.gradient(blurred)[::-1])
        return output

    return lambda images: np.stack([predict_image(image[0]) for image in images])


def segment_frame(task, frame, polygons=(), class_masks=None, **recipe):
    pipeline = create_pipeline(task, **recipe)
    predictor = create_predictor(pipeline.config, class_masks)
    return pipeline.segment_frames([frame], predictor, [polygons], probability=True)[0]


def test_a_head_is_measured_in_millimetres_and_pixels():
    result = segment_frame("fetal-head", draw_frame(HEAD.sample_points(), size=PixelSize(0.15, 0.15)))
    head = result.measurements
    assert (result.status, result.predicted_dice) == ("ok", None)
    assert head.head_circumference_mm == pytest.approx(0.15 * compute_ellipse_circumference(200, 160), rel=0.002)
    assert (head.bpd_mm, head.ofd_mm, head.cephalic_index) == pytest.approx((48, 60, 80), rel=0.003)
    assert (head.center_x_px, head.center_y_px) == pytest.approx((410.3, 262.7), abs=0.2)
    assert head.angle_rad == pytest.approx(0.5, abs=0.005)
    assert head.gestational_age_hadlock_weeks == pytest.approx(19.6, abs=0.1)
    assert result.checks["elongation"] == pytest.approx(0.5, abs=0.01)


def test_without_a_pixel_size_millimetres_are_none():
    head = segment_frame("fetal-head", draw_frame(HEAD.sample_points())).measurements
    assert head.head_circumference_px == pytest.approx(compute_ellipse_circumference(200, 160), rel=0.002)
    assert head.head_circumference_mm is head.bpd_mm is head.gestational_age_hadlock_weeks is None


def test_anisotropic_pixels_give_the_same_head():
    frame = draw_frame(HEAD.sample_points() / (1, 2), shape=(270, 800), size=PixelSize(0.15, 0.3))
    head = segment_frame("fetal-head", frame).measurements
    assert (head.bpd_mm, head.ofd_mm, head.angle_rad) == pytest.approx((48, 60, 0.5), rel=0.005)


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (draw_frame(), "No fetal head"),
        (draw_frame(Ellipse(680, 270, 200, 160, 0).sample_points()), "cut off"),
        (draw_frame(Ellipse(400, 270, 250, 110, 0).sample_points()), "implausibly long"),
        (draw_frame(HEAD.sample_points(), size=PixelSize(1.5, 1.5)), "check the pixel size"),
        (draw_frame(HEAD.sample_points(), size=PixelSize(150, 150)), "check its unit"),
        (draw_frame(HEAD.sample_points(4)), "far from an ellipse"),
        (draw_frame(*(Ellipse(x, 270, 150, 130, 0).sample_points() for x in (200, 600))), "second fetal head"),
    ],
)
def test_doubtful_heads_go_to_review_with_the_reason(frame, reason):
    result = segment_frame("fetal-head", frame)
    assert (result.status, reason in result.message, result.doubt > 0.5) == ("review", True, True)


@pytest.mark.parametrize(
    ("boxes", "status"),
    [([(150, 50, 700, 500)], "ok"), ([(0, 0, 400, 540), (400, 0, 800, 540)], "review"), ([(0, 0, 99, 99)], "review")],
)
def test_a_head_must_lie_within_one_calibrated_region(boxes, status):
    frame = draw_frame(HEAD.sample_points(), size=PixelSize(0.15, 0.15), calibrated_boxes=tuple(boxes))
    assert segment_frame("fetal-head", frame).status == status


@pytest.mark.parametrize(("probability", "status"), [(1, "ok"), (0, "review")])
def test_a_non_standard_plane_goes_to_review_and_has_no_mask(probability, status):
    classes = {"classes": ["head", "standard_plane"], "region_classes": ["standard_plane"]}
    class_masks = {"standard_plane": np.full((9, 9), probability)}
    result = segment_frame("fetal-head", draw_frame(HEAD.sample_points()), class_masks=class_masks, **classes)
    assert (result.status, "standard plane" in result.message, result.masks) == (status, status == "review", {})


def test_an_improbable_head_has_no_circumference():
    class_masks = {"head": 0.54 * rasterise_polygons([HEAD.sample_points()], (540, 800))}
    result = segment_frame("fetal-head", draw_frame(HEAD.sample_points()), class_masks=class_masks)
    assert (result.measurements.head_circumference_px, "No fetal head" in result.message) == (None, True)


def test_a_snake_that_did_not_converge_goes_to_review():
    result = segment_frame("fetal-head", draw_frame(HEAD.sample_points()), snake={"tolerance": 0, "max_steps": 10})
    assert "did not settle" in result.message


def test_a_calibrated_model_predicts_dice_and_reviews_below_its_minimum():
    calibration = {"intercept": -2, "terms": {"expected_error": [0, 0]}, "min_dice": 0.95}
    result = segment_frame("fetal-head", draw_frame(HEAD.sample_points()), calibration=calibration)
    assert (result.status, result.predicted_dice) == ("review", pytest.approx(1 / (1 + np.exp(-2))))


def test_a_polygon_selects_the_object():
    large, small = Ellipse(250, 270, 150, 130, 0), Ellipse(620, 270, 90, 80, 0)
    frame = draw_frame(large.sample_points(), small.sample_points())
    assert segment_frame("fetal-head", frame).measurements.ofd_px == pytest.approx(300, abs=1)
    result = segment_frame("fetal-head", frame, [small.sample_points(24) + 1])
    assert result.measurements.ofd_px == pytest.approx(180, abs=1)


@pytest.mark.parametrize("polygons", [[np.zeros((2, 2))], [HEAD.sample_points(5) + 2000], [HEAD.sample_points(5)] * 2])
def test_invalid_polygons_are_refused(polygons):
    with pytest.raises(InputError, match="polygon"):
        segment_frame("fetal-head", draw_frame(HEAD.sample_points()), polygons)


@pytest.mark.parametrize("is_mask", [False, True])
def test_an_annotation_is_measured_as_drawn_wherever_the_image_has_its_boundary(is_mask):
    frame = draw_frame(HEAD.sample_points(), size=PixelSize(0.15, 0.15))
    contour = Ellipse(400, 260, 190, 100, 0).sample_points(12 + 300 * is_mask)
    annotation = Annotation(masks={"head": rasterise_polygons([contour], frame.shape)})
    pipeline = create_pipeline("fetal-head")
    result = pipeline.measure_annotation(frame, annotation if is_mask else Annotation({"head": [contour]}))
    assert result.status == "ok"
    assert (result.measurements.ofd_mm, result.measurements.bpd_mm) == pytest.approx((57, 30), rel=0.002)
    assert pipeline.measure_annotation(replace(frame, pixel_size=PixelSize(2, 2)), annotation).status == "review"


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (Annotation(), "must include"),
        (Annotation({"skull": []}), "Unknown class"),
        (Annotation({"head": [HEAD.sample_points()] * 2}), "2 outlines"),
        (Annotation({"head": [HEAD.sample_points(4)]}), "five or more"),
        (Annotation(masks={"head": np.ones((5, 5), bool)}), "shape"),
    ],
)
def test_invalid_annotations_are_refused(annotation, message):
    with pytest.raises(InputError, match=message):
        create_pipeline("fetal-head").measure_annotation(draw_frame(), annotation)


def test_a_small_disc_is_outlined_at_full_resolution():
    disc = Ellipse(1500.4, 700.2, 130, 110, np.pi / 2).sample_points()
    result = segment_frame("optic-disc", draw_frame(disc, shape=(1600, 2000), size=PixelSize(0.007, 0.007)))
    values = result.measurements
    assert (values.vertical_diameter_px, values.horizontal_diameter_px) == pytest.approx((260, 220), abs=1.5)
    assert (values.center_x_px, values.center_y_px) == pytest.approx((1500.4, 700.2), abs=0.3)
    assert values.area_mm2 == pytest.approx(np.pi * 130 * 110 * 0.007**2, rel=0.01)


def draw_retina(*pockets):
    """A speckled B-scan with the retina in rows 120 to 300, its pigment epithelium last, and dark `pockets`."""
    pixels = np.full(OCT_SHAPE, 30.0)
    pixels[120:300], pixels[285:300], pixels[300:380] = 140, 230, 60
    pixels = cv2.GaussianBlur(pixels, (0, 0), 2)
    pixels[rasterise_polygons(pockets, OCT_SHAPE)] = 30
    return Frame((pixels + np.random.default_rng(0).normal(0, 6, OCT_SHAPE)).astype(np.uint8), OCT_SIZE)


def segment_retina(intraretinal, subretinal, classes=OCT_CLASSES):
    groups = ([*intraretinal, *subretinal], intraretinal, subretinal)
    masks = {name: rasterise_polygons(group, OCT_SHAPE) for name, group in zip(OCT_CLASSES, groups, strict=True)}
    return segment_frame("oct-fluid", draw_retina(*groups[0]), class_masks=masks, classes=classes)


def test_each_pocket_gets_a_snake_and_keeps_its_shape():
    concave = np.array([(100, 150), (260, 150), (260, 250), (220, 250), (220, 180), (140, 180), (140, 250), (100, 250)])
    pockets = concave + 0.5, Ellipse(450, 260, 100, 6, 0).sample_points()
    mask = rasterise_polygons(pockets, OCT_SHAPE)
    result = segment_frame("oct-fluid", draw_retina(*pockets), class_masks={"fluid": mask})
    assert result.measurements.pocket_count == len(result.contours) == 2
    assert compute_dice(result.mask, mask) > 0.97
    assert (result.parts[0].width_mm, result.parts[0].height_mm) == pytest.approx((1.6, 0.4), rel=0.02)
    assert result.parts[0].area_mm2 == pytest.approx(10400 * 4e-5, rel=0.02)
    assert (result.masks, create_pipeline("oct-fluid").columns) == ({}, ("pocket_count", "area_mm2", "area_px2"))


@pytest.mark.parametrize("classes", [OCT_CLASSES, ["fluid", "subretinal"]])
def test_subclasses_add_up_to_the_total_even_where_they_touch(classes):
    intraretinal = [create_rectangle(60, 150, 120, 200), create_rectangle(300, 170, 400, 230)]
    result = segment_retina(intraretinal, [create_rectangle(280, 230, 480, 280)], classes)
    values = result.measurements
    assert (values.pocket_count, values.intraretinal_pocket_count, values.subretinal_pocket_count) == (3, 2, 1)
    assert (values.intraretinal_area_px2, values.subretinal_area_px2) == pytest.approx((9000, 10000), rel=0.03)
    assert values.area_px2 == values.intraretinal_area_px2 + values.subretinal_area_px2 == result.mask.sum()
    np.testing.assert_array_equal(result.masks["intraretinal"] ^ result.masks["subretinal"], result.mask)
    pipeline = create_pipeline("oct-fluid", classes=OCT_CLASSES)
    assert pipeline.measure_annotation(draw_retina(), pipeline.create_annotation(result)).measurements == values


def test_pockets_in_the_vitreous_and_the_choroid_are_dropped():
    result = segment_retina([create_rectangle(100, top, 200, top + 40) for top in (40, 180, 320)], [])
    assert [pocket.center_y_px for pocket in result.parts] == [pytest.approx(199.5, abs=1)]


def test_a_drawn_total_overrides_subclasses_that_contradict_it():
    contours = {"fluid": [create_rectangle(0, 0, 20, 10)], "subretinal": [create_rectangle(50, 50, 90, 90)]}
    result = create_pipeline("oct-fluid", classes=OCT_CLASSES).measure_annotation(draw_retina(), Annotation(contours))
    assert (result.measurements.area_px2, result.measurements.subretinal_area_px2) == (200, None)


def test_a_dry_scan_is_ok_with_no_area():
    result = segment_retina([], [])
    assert (result.status, result.measurements.pocket_count, result.measurements.area_mm2) == ("ok", 0, 0)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"pixel_size": PixelSize(0.008, 0.008, is_scalar=True)}, "X,Y"),
        ({"pixel_size": PixelSize(0.3, 0.004)}, "scan width"),
        ({"pixels": cv2.applyColorMap(draw_retina().pixels, cv2.COLORMAP_JET)}, "false colour"),
        ({"pixels": np.vstack([draw_retina().pixels] * 2)}, "two scans"),
    ],
)
def test_a_doubtful_oct_input_goes_to_review(change, reason):
    result = segment_frame("oct-fluid", replace(draw_retina(), **change), class_masks={"fluid": np.zeros(OCT_SHAPE)})
    assert reason in result.message


@pytest.mark.parametrize("probability", [0, 0.48])
def test_a_click_traces_a_missed_pocket(probability):
    pocket = Ellipse(300, 200, 50, 25, 0).sample_points()
    pipeline, mask = create_pipeline("oct-fluid"), rasterise_polygons([pocket], OCT_SHAPE)
    predictor = create_predictor(pipeline.config, {"fluid": probability * mask})
    prediction = pipeline.predict_batch([draw_retina(pocket)], predictor)[0]
    contour = pipeline.trace_contour(prediction, (320, 205), "fluid")
    assert compute_dice(rasterise_polygons([contour], OCT_SHAPE), mask) > 0.8
    with pytest.raises(InputError, match="point"):
        pipeline.trace_contour(prediction, (-50, 205), "fluid")


@pytest.mark.parametrize("side", [448, 1000])
def test_vessels_are_measured_in_the_input_units(side):
    bar = create_rectangle(*np.array([0.25, 0.5, 0.75, 0.52]) * side)
    frame = draw_frame(bar, shape=(side, side), size=PixelSize(100 / side, 100 / side))
    result, pipeline = segment_frame("coronary-vessels", frame), create_pipeline("coronary-vessels")
    assert result.mask.shape == result.probability.shape == (side, side)
    for values in (
        result.measurements,
        pipeline.measure_annotation(frame, pipeline.create_annotation(result)).measurements,
    ):
        assert values.length_mm == pytest.approx(50, rel=0.05)
        assert values.calibre_mm == pytest.approx(2, rel=0.07)
        assert values.end_points == 2


@pytest.mark.parametrize("is_circular", [False, True])
def test_coronary_density_is_over_the_exposed_field(is_circular):
    field = Ellipse(223.5, 223.5, 200, 200, 0).sample_points() if is_circular else create_rectangle(60, 40, 400, 410)
    rng, inside = np.random.default_rng(0), rasterise_polygons([field], (448, 448))
    border = 0 if is_circular else cv2.GaussianBlur(rng.uniform(0, 90, inside.shape), (0, 0), 0.7)
    pixels = cv2.GaussianBlur(np.where(inside, rng.normal(140, 20, inside.shape), border), (0, 0), 0.8)
    annotation = Annotation({"vessel": [create_rectangle(100, 200, 300, 210)]})
    result = create_pipeline("coronary-vessels").measure_annotation(Frame(pixels.astype(np.uint8)), annotation)
    assert result.measurements.density == pytest.approx(2000 / compute_area(field), rel=0.05)


def test_a_vessel_erased_from_the_main_mask_leaves_its_subclass():
    pipeline = create_pipeline("coronary-vessels", classes=["vessel", "stent"])
    full, edited = (rasterise_polygons([create_rectangle(10, 40, right, 50)], (100, 100)) for right in (90, 50))
    changes = Annotation(masks={"vessel": edited})
    annotation = pipeline.update_annotation(Annotation(masks={"vessel": full, "stent": full}), changes)
    result = pipeline.measure_annotation(draw_frame(shape=(100, 100)), annotation)
    assert result.mask.sum() == result.masks["stent"].sum() == 400


def test_objects_are_measured_by_class_with_holes():
    ring, hole = (Ellipse(150, 150, radius, radius, 0).sample_points() for radius in (80, 40))
    cells = [Ellipse(380, 120, 60, 30, 0.6).sample_points(), Ellipse(380, 380, 30, 30, 0).sample_points()]
    shape = (512, 512)
    masks = {"wall": rasterise_polygons([ring], shape) & ~rasterise_polygons([hole], shape)}
    masks["red cell"] = rasterise_polygons(cells, shape)
    frame = draw_frame(shape=shape, size=PixelSize(0.5, 0.5))
    pipeline = create_pipeline("objects", classes=list(masks))
    automatic = segment_frame("objects", frame, class_masks=masks, classes=list(masks))
    for result in (automatic, pipeline.measure_annotation(frame, Annotation(masks=masks))):
        values = vars(result.measurements)
        assert (result.status, tuple(values)) == ("ok", pipeline.columns)
        assert [(part.class_name, part.object) for part in result.parts] == [
            ("wall", 1),
            ("red cell", 1),
            ("red cell", 2),
        ]
        assert values["wall_area_mm2"] == pytest.approx(np.pi * (40**2 - 20**2), rel=0.01)
        assert values["wall_perimeter_mm"] == pytest.approx(2 * np.pi * 40, rel=0.015)
        assert (values["red cell_max_diameter_mm"], values["red cell_min_diameter_mm"]) == pytest.approx(
            (60, 30), rel=0.03
        )
        assert compute_dice(result.masks["red cell"], masks["red cell"]) > 0.98


def test_user_vessels_are_measured_by_class():
    bars = {"nerve": create_rectangle(20, 40, 220, 46), "duct": create_rectangle(100, 100, 110, 200)}
    masks = {name: rasterise_polygons([bar], (256, 256)) for name, bar in bars.items()}
    result = segment_frame("vessels", draw_frame(shape=(256, 256)), class_masks=masks, classes=list(masks))
    values = result.measurements
    assert (values.nerve_calibre_px, values.duct_calibre_px) == pytest.approx((6, 10), rel=0.03)
    assert (values.duct_density, [part.class_name for part in result.parts]) == (1000 / 256**2, ["nerve", "duct"])


def test_a_task_without_a_shipped_model_names_the_training_command():
    with pytest.raises(InputError, match="delineo train objects"):
        load_pipeline("objects")
