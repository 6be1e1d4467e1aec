"""Reading DICOM images, and writing Segmentations and measurement reports."""

import sys
from importlib import import_module


def _import_gdcm() -> None:
    """Import python-gdcm before pydicom does, with the module name `dl` blocked.

    gdcm.py mistakes any importable `dl`, such as a directory in the working directory, for Python 2's module.
    """
    if "pydicom" not in sys.modules:
        # nibabel and MONAI suppress that failure, and leave submodules behind that break the next import of pydicom.
        for name in [name for name in sys.modules if name.startswith("pydicom.")]:
            del sys.modules[name]
    user_module = sys.modules.get("dl")
    sys.modules["dl"] = None  # type: ignore[assignment]
    try:
        import_module("gdcm")
    finally:
        del sys.modules["dl"]
        if user_module:
            sys.modules["dl"] = user_module


_import_gdcm()
