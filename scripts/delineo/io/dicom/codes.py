"""The coded concepts in Delineo's DICOM output. A concept that the standard has no code for gets a private code."""

import re
from hashlib import blake2s

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

_PRIVATE_SCHEME = "99DELINEO"
_MAX_LONG_STRING_BYTES = 64
_QUANTITY_CODES = {
    "head_circumference": codes.LN.HeadCircumference,
    "bpd": codes.LN.BiparietalDiameter,
    "ofd": codes.LN.OccipitalFrontalDiameter,
    "cephalic_index": codes.LN.CephalicIndex,
    "gestational_age": codes.LN.GestationalAge,
    "area": codes.SCT.Area,
    "diameter": codes.SCT.Diameter,
    "perimeter": codes.SCT.Perimeter,
}
_UNIT_CODES = {
    "mm": codes.UCUM.Millimeter,
    "mm2": codes.UCUM.SquareMillimeter,
    "mm3": codes.UCUM.CubicMillimeter,
    "um": codes.UCUM.Micrometer,
    "weeks": codes.UCUM.Week,
    "rad": codes.UCUM.Radian,
    "deg": codes.UCUM.Degree,
    "percent": codes.UCUM.Percent,
    # In UCUM, an annotation in braces denotes a count.
    "px": Code("{pixels}", "UCUM", "pixels"),
    "px2": Code("{square_pixels}", "UCUM", "square pixels"),
}


def get_segment_codes(class_name: str, snomed_keyword: str | None) -> tuple[Code, Code]:
    """The (category, type) of a class. `snomed_keyword` is an attribute of pydicom's `codes.SCT`, or None."""
    if snomed_keyword is None:
        return codes.SCT.Tissue, create_private_code(class_name)
    type_code = getattr(codes.SCT, snomed_keyword)
    is_lesion = type_code in codes.cid7159  # The context group "Lesion Segmentation Type".
    return codes.SCT.MorphologicallyAbnormalStructure if is_lesion else codes.SCT.AnatomicalStructure, type_code


def get_measurement_codes(column: str) -> tuple[Code, Code]:
    """The (quantity, unit) of a column whose suffix names its unit, such as `bpd_mm`."""
    quantity, _, suffix = column.rpartition("_")
    if suffix not in _UNIT_CODES or quantity.endswith("_per"):
        return _QUANTITY_CODES.get(column) or create_private_code(column), codes.UCUM.NoUnits
    if suffix.startswith("px"):  # A reporting system would read a standard code's value as a physical length.
        return create_private_code(column), _UNIT_CODES[suffix]
    return _QUANTITY_CODES.get(quantity) or create_private_code(quantity), _UNIT_CODES[suffix]


def create_private_code(name: str) -> Code:
    """A code whose value is `name` if that is a valid Short String, and otherwise a digest of it."""
    is_short_string = re.fullmatch(r"[\w-]{1,16}", name, re.ASCII)
    value = name if is_short_string else blake2s(name.encode(), digest_size=8).hexdigest()
    return Code(value, _PRIVATE_SCHEME, format_long_string(name.replace("_", " ")))


def format_long_string(text: str) -> str:
    """`text` as one DICOM Long String: at most 64 bytes of UTF-8, without value delimiters or control characters."""
    return re.sub(r"[\\\x00-\x1f]", " ", text).encode()[:_MAX_LONG_STRING_BYTES].decode(errors="ignore")
