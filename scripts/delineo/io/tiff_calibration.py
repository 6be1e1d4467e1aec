"""Reads the spatial calibration that ImageJ and OME store in a TIFF file."""

from collections import defaultdict
from xml.etree import ElementTree

from tifffile import TiffFile

from delineo.io.header_spacing import HeaderSpacing, convert_slice_spacing, create_header_spacing
from delineo.io.tables.numerals import parse_number, parse_unit_factor

type Calibration = tuple[HeaderSpacing, float | None]
"""The pixel size, and the slice spacing in millimetres."""


def find_ome_images(tiff: TiffFile) -> list[ElementTree.Element]:
    """The Pixels element of each image in the file's OME metadata, if it has any."""
    return ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image/{*}Pixels") if tiff.ome_metadata else []


def read_calibrations(tiff: TiffFile) -> dict[int, Calibration]:
    """The calibration of each series index. A plain TIFF has none: its resolution describes a print."""
    calibrations: dict[int, Calibration] = defaultdict(lambda: (HeaderSpacing(), None))
    if elements := find_ome_images(tiff):
        for index, element in enumerate(elements if len(elements) == len(tiff.series) else ()):
            steps = [element.get(f"PhysicalSize{axis}") for axis in "XYZ"]
            units = [element.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XYZ"]
            calibrations[index] = _create_calibration(steps, units, "OME-TIFF", tiff.series[index].axes)
    elif (metadata := tiff.imagej_metadata) and "XResolution" in (tags := tiff.pages.first.tags):
        resolutions = (tags.valueof(f"{axis}Resolution", tags.valueof("XResolution")) for axis in "XY")
        steps = [*(str(length / count) if count else "0" for count, length in resolutions), metadata.get("spacing")]
        units = [metadata.get(key, metadata.get("unit", "")) for key in ("unit", "yunit", "zunit")]
        calibrations[0] = _create_calibration(steps, units, "ImageJ TIFF", tiff.series[0].axes)
    return calibrations


def _create_calibration(steps: list[str | None], units: list[str], source: str, axes: str) -> Calibration:
    """From the step and the unit along x, y and z. ImageJ's units "pixel" and "inch" state no size."""
    x, y, z = (parse_number(str(step)) or 0.0 for step in steps)
    x_mm, y_mm, z_mm = (parse_unit_factor(str(unit).lower().replace("\\u00b5", "µ")) for unit in units)
    slice_mm = convert_slice_spacing(z, z_mm) if z_mm and "Z" in axes else None
    if not (x_mm and y_mm and any(steps[:2])):
        return HeaderSpacing(), slice_mm
    return create_header_spacing(x, y * (y_mm / x_mm), source, mm_per_unit=x_mm), slice_mm
