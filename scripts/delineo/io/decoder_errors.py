"""Translates decoder exceptions into an `InputError` that is safe to display."""

from collections.abc import Iterator
from contextlib import contextmanager

from delineo.core.errors import DelineoError, InputError


@contextmanager
def translate_read_errors(
    subject: str, *, problem: str = "is damaged or truncated", quote: bool = True
) -> Iterator[None]:
    """Report any exception in the block as a `problem` of `subject`, such as "The PNG file", without its path.

    Decoders raise almost every exception type on damaged input. `quote=False` omits their message, from
    tracebacks too, because it may quote header values.
    """
    try:
        yield
    except DelineoError:
        raise
    except MemoryError:
        raise InputError(f"{subject} needs more memory than is available.") from None
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{subject} cannot be opened: {error.strerror}.") from None
        cause = f" ({error})" if quote and str(error) else ""
        raise InputError(f"{subject} {problem}{cause}.") from None
