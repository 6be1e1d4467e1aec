"""Decodes lossless JPEG and JPEG-LS in a child process, because GDCM aborts its process on damaged data."""

import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray
from pydicom.pixels import get_decoder
from pydicom.uid import UID


def decode_in_subprocess(syntax: UID, encoded_frames: Iterable[bytes], options: dict[str, Any]) -> Iterator[NDArray]:
    """Decode each encapsulated frame with pydicom's `options`. Raises `EOFError` if the child fails on a frame."""
    command = [sys.executable, "-P", __file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdin is not None and child.stdout is not None
        try:
            for encoded_frame in encoded_frames:
                pickle.dump((syntax, encoded_frame, options), child.stdin)
                child.stdin.flush()
                yield pickle.load(child.stdout)  # The child serialised this array; it is not content of the file.
        finally:
            child.kill()


def _serve_requests() -> None:
    while True:
        syntax, encoded_frame, options = pickle.load(sys.stdin.buffer)
        pickle.dump(get_decoder(syntax).as_array(encoded_frame, **options)[0], sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve_requests()
