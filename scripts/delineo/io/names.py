"""Image suffixes, stems and comparison keys of file names."""

import re
import unicodedata

_IMAGE_SUFFIX = re.compile(
    r"(?<=[^/])\.(png|jpe?g|jfif|mpo|tiff?|bmp|gif|webp|p[pgbn]m|dcm|dicom|ima|nii|nii\.gz)$", re.IGNORECASE
)
_UNSUPPORTED_FORMATS = {
    "a scanner's proprietary format": "vol e2e sdb fda fds oct exd 4dv mvl czi lif nd2",
    "a volume format": "img mha mhd nrrd nhdr",
    "a video format": "avi mp4 m4v mov mpg mpeg wmv mkv",
    "a camera or web format": "heic heif avif jp2 j2k jxl cr3",
}


def has_image_suffix(name: str) -> bool:
    """Whether `name` has the suffix of a supported format, in any letter case."""
    return bool(_IMAGE_SUFFIX.search(name))


def describe_unsupported_format(name: str) -> str | None:
    """An error message if `name` has the suffix of an image format that no reader supports."""
    stem, _, suffix = name.lower().rpartition(".")
    for description, suffixes in _UNSUPPORTED_FORMATS.items():
        if stem and suffix in suffixes.split():
            return f"A .{suffix} file has {description}, which cannot be read. Export it as DICOM or TIFF."
    return None


def get_image_stem(name: str) -> str:
    """`name` without its image suffix. Other dots remain, because DICOM files are often named by a dotted UID."""
    return _IMAGE_SUFFIX.sub("", name)


def normalise_file_name(name: str) -> str:
    """A key that is equal for two names that Windows or macOS treats as the same file."""
    return unicodedata.normalize("NFC", name).casefold()
