"""Every fundus variable on drawn eyes: as an annotation, and through a predictor that returns the drawing."""

from dataclasses import replace

import numpy as np
import pytest

from delineo.core.annotation import Annotation
from delineo.geometry.polygons import compute_dice, rasterise_polygons


def measure_eye(pipeline, eye, annotation=None):
    annotation = (annotation or eye.create_annotation()).select_classes(pipeline.class_names)
    return pipeline.measure_annotation(eye.create_frame(), annotation)


def assert_columns(result, expected, **tolerance):
    assert {name: getattr(result.measurements, name) for name in expected} == pytest.approx(expected, **tolerance)


@pytest.mark.parametrize(("aspect", "scale"), [(1, 1), (1.5, 1), (0.7, 0.8), (1, 2)])
def test_all_variables_match_the_drawing_at_any_resolution_and_pixel_aspect(create_eye, fundus_pipeline, aspect, scale):
    result = measure_eye(fundus_pipeline, create_eye(aspect=aspect, scale=scale))
    assert (result.status, result.measurements.empty_reason, result.measurements.laterality) == ("ok", "", "right")
    assert fundus_pipeline.columns[-1] == "empty_reason"
    assert None not in vars(result.measurements).values()
    disc_values = {
        "vertical_cup_disc_ratio": 0.6,
        "horizontal_cup_disc_ratio": 0.4,
        "area_cup_disc_ratio": 0.24,
        "cup_area_mm2": np.pi * 600 * 0.013**2,
        "rim_area_mm2": np.pi * 1900 * 0.013**2,
        "rim_area_px2": np.pi * 1900 * scale**2 / aspect,
        "disc_diameter_mm": 1.3,
        "fovea_x_px": 320 * scale,
        "fovea_y_mm": 532 * 0.013,
        "disc_fovea_distance_dd": np.hypot(2.4, 0.32),
        "disc_fovea_distance_px": np.hypot(240, 32) * scale,
        "disc_fovea_angle_deg": np.degrees(np.arctan(32 / 240)),
    }
    assert_columns(result, disc_values, rel=0.002)
    vessel_values = {"crae_dd": 0.08 * 1.7484, "crve_mm": 12 * 0.013 * 2.1376, "avr": 8 * 1.7484 / (12 * 2.1376)}
    for name, width in (("artery", 8), ("vein", 12)):
        vessel_values[f"{name}_density"] = 6 * 310 * width / (np.pi * 490**2)
        for zone, outer_radius in (("b", 150), ("c", 250)):
            vessel_values[f"zone_{zone}_{name}_density"] = 6 * width / (np.pi * (100 + outer_radius))
        for prefix in (name, f"zone_b_{name}", f"zone_c_{name}"):
            vessel_values |= {f"{prefix}_calibre_px": width * scale, f"{prefix}_calibre_dd": width / 100}
            vessel_values[f"{prefix}_tortuosity"] = 1
            assert getattr(result.measurements, f"{prefix}_fractal_dimension") == pytest.approx(0.9, abs=0.15)
    assert_columns(result, vessel_values | {"calibre_mm": 0.13}, rel=0.025)


@pytest.mark.parametrize(("offset", "laterality"), [(-240, "right"), (240, "left")])
def test_the_fovea_determines_laterality_and_the_nasal_side(create_eye, disc_pipeline, offset, laterality):
    measurements = measure_eye(disc_pipeline, create_eye(fovea_offset=offset)).measurements
    assert measurements.laterality == laterality
    # The cup is displaced to the left.
    assert (measurements.rim_width_nasal_px > measurements.rim_width_temporal_px + 15) == (laterality == "right")
    assert measurements.rim_width_inferior_px == pytest.approx(measurements.rim_width_superior_px)


def test_a_rotated_photograph_has_no_laterality_and_no_nasal_rim(create_eye, disc_pipeline):
    measurements = measure_eye(disc_pipeline, create_eye(fovea_offset=240j)).measurements
    assert (measurements.laterality, measurements.rim_width_nasal_px) == (None, None)
    assert "which eye" in measurements.empty_reason


def test_a_truncated_zone_is_empty_with_a_reason_and_the_row_is_ok(create_eye, fundus_pipeline):
    result = measure_eye(fundus_pipeline, create_eye(disc_centre=820 + 500j))
    assert result.status == "ok"
    assert result.measurements.empty_reason.startswith("Zone C is cut off")
    assert all(value is None for name, value in vars(result.measurements).items() if name.startswith("zone_c"))
    assert result.measurements.zone_b_vein_calibre_px == pytest.approx(12, rel=0.03)


def test_too_few_arteries_leave_their_variables_empty_with_a_reason(create_eye, fundus_pipeline):
    measurements = measure_eye(fundus_pipeline, create_eye(artery_widths=(8,), pixel_size_mm=None)).measurements
    assert (measurements.crae_px, measurements.avr, measurements.zone_b_artery_calibre_px) == (None, None, None)
    assert "CRAE needs 6 artery trunks in zone B, which has 1." in measurements.empty_reason
    assert "Zone B has too few artery segments." in measurements.empty_reason
    assert (measurements.crve_px, measurements.crve_mm) == (pytest.approx(12 * 2.1376, rel=0.02), None)


def test_unknown_classes_leave_their_variables_empty(create_eye, fundus_pipeline):
    eye = create_eye()
    drawing = eye.create_annotation()
    annotation = Annotation({"disc": drawing.contours["disc"]}, {"vessel": drawing.masks["vein"]})
    measurements = measure_eye(fundus_pipeline, eye, annotation).measurements
    assert (measurements.vertical_cup_disc_ratio, measurements.fovea_x_px, measurements.avr) == (None, None, None)
    assert "no cup and no fovea" in measurements.empty_reason
    assert "no arteries and veins" in measurements.empty_reason
    assert measurements.calibre_dd == pytest.approx(0.12, rel=0.02)


def test_an_empty_annotation_is_measured(create_eye, fundus_pipeline):
    eye = create_eye(artery_widths=(), vein_widths=())
    annotation = eye.create_annotation() | Annotation({"disc": []})
    measurements = measure_eye(fundus_pipeline, eye, annotation).measurements
    assert (measurements.area_px2, measurements.vein_density, measurements.calibre_px) == (None, 0, None)
    assert "no optic disc" in measurements.empty_reason


@pytest.mark.parametrize("pixel_size_mm", [0.0013, 0.13])
@pytest.mark.parametrize("pipeline_name", ["disc_pipeline", "vessel_pipeline"])
def test_implausible_millimetres_go_to_review(request, create_eye, pipeline_name, pixel_size_mm):
    result = measure_eye(request.getfixturevalue(pipeline_name), create_eye(pixel_size_mm=pixel_size_mm))
    assert result.status == "review"
    assert "check the pixel size" in result.message


def segment_disc(pipeline, predictor, eye, **replaced_contours):
    contours = {**eye.create_annotation().contours, **replaced_contours}
    frame = eye.create_frame(*(rasterise_polygons(curves, eye.shape) for curves in contours.values()))
    return pipeline.segment_frames([frame], predictor)[0]


@pytest.mark.parametrize("aspect", [1, 1.4])
def test_predicted_cup_and_fovea_match_the_drawing(create_eye, disc_pipeline, predict_channels, aspect):
    result = segment_disc(disc_pipeline, predict_channels, create_eye(aspect=aspect))
    assert_columns(result, {"vertical_cup_disc_ratio": 0.6, "area_cup_disc_ratio": 0.24}, abs=0.02)
    assert_columns(result, {"fovea_x_px": 320, "fovea_y_px": 532 / aspect}, abs=1.5)
    assert set(result.masks) == {"cup", "fovea"}


def test_an_indistinct_cup_goes_to_review(create_eye, disc_pipeline, predict_channels):
    eye, scale = create_eye(), np.float32([1, 0.1, 1])[:, None, None]
    assert "cup is indistinct" not in segment_disc(disc_pipeline, lambda x: 3 * predict_channels(x), eye).message
    assert "cup is indistinct" in segment_disc(disc_pipeline, lambda x: predict_channels(x) * scale, eye).message


def test_a_predicted_cup_stays_inside_the_disc(create_eye, disc_pipeline, predict_channels):
    eye = create_eye()
    result = segment_disc(disc_pipeline, predict_channels, eye, cup=[eye.create_ellipse(eye.disc_centre + 35, 35, 35)])
    assert result.masks["cup"].any()
    assert not (result.masks["cup"] & ~result.mask).any()


@pytest.mark.parametrize("offset", [-80, 430])
def test_a_fovea_beside_the_disc_or_at_the_edge_is_empty(create_eye, disc_pipeline, predict_channels, offset):
    result = segment_disc(disc_pipeline, predict_channels, create_eye(fovea_offset=offset))
    assert result.measurements.fovea_x_px is None
    assert "The fovea is outside" in result.measurements.empty_reason


def test_each_predicted_segment_has_one_class(create_eye, vessel_pipeline, predict_channels):
    eye = create_eye()
    artery, vein = eye.create_annotation().masks.values()
    is_mislabelled = np.zeros(eye.shape, bool)
    is_mislabelled[:, 700:730] = True
    frame = eye.create_frame(
        artery | vein, np.where(is_mislabelled, vein, artery), np.where(is_mislabelled, artery, vein)
    )
    (result,) = vessel_pipeline.segment_frames([frame], predict_channels)
    assert not (result.masks["artery"] & vein).any()
    assert min(compute_dice(result.masks["artery"], artery), compute_dice(result.masks["vein"], vein)) > 0.97
    assert sorted((part.class_name, round(part.calibre_px)) for part in result.parts) == (
        [("artery", 8)] * 6 + [("vein", 12)] * 6
    )
    remeasured = vessel_pipeline.measure_annotation(frame, vessel_pipeline.create_annotation(result)).measurements
    assert_columns(result, {name: getattr(remeasured, name) for name in ("calibre_px", "vein_density")}, rel=0.02)


def test_uncertain_classes_leave_artery_and_vein_variables_empty(create_eye, vessel_pipeline, predict_channels):
    eye, scale = create_eye(), np.float32([0.05, 0.05, 1])[:, None, None]
    artery, vein = eye.create_annotation().masks.values()
    frame = eye.create_frame(artery | vein, artery, vein)
    (result,) = vessel_pipeline.segment_frames([frame], lambda images: predict_channels(images) * scale)
    assert (result.measurements.artery_density, result.masks) == (None, {})
    assert "too much alike" in result.measurements.empty_reason


@pytest.mark.parametrize("tint", [(1,), (1, 1, 1), (0.3, 1, 0.5)])
def test_a_monochrome_photograph_has_no_artery_or_vein(create_eye, vessel_pipeline, predict_channels, tint):
    eye = create_eye()
    frame = eye.create_frame(eye.create_annotation().masks["vein"])
    frame = replace(frame, pixels=(frame.pixels[..., :1] * tint).astype(np.uint8).squeeze())
    (result,) = vessel_pipeline.segment_frames([frame], predict_channels)
    assert result.measurements.calibre_px == pytest.approx(12, rel=0.03)
    assert (result.measurements.vein_calibre_px, result.masks) == (None, {})
    assert "needs a colour photograph" in result.measurements.empty_reason
