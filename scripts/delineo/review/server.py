"""Runs the review application on the loopback interface, and opens it in the browser."""

import logging
import secrets
import socket
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import NamedTemporaryFile

from werkzeug.serving import make_server

from delineo.core.errors import InputError
from delineo.review.app import create_app
from delineo.review.security import LOOPBACK_ADDRESS
from delineo.review.session import ReviewSession

_REDIRECT_FILE_LIFETIME_SECONDS = 60


def serve_review(session: ReviewSession, *, port: int = 0, open_browser: bool = True) -> None:
    """Print the page's address and serve it until Ctrl-C. A `port` of 0 selects a free one."""
    if not 0 <= port < 2**16:
        raise InputError(f"port must be from 0 to 65535; got {port}.")
    token = secrets.token_urlsafe(24)
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # The access log would list file names.
    with socket.create_server((LOOPBACK_ADDRESS, port)) as listener:
        server = make_server(LOOPBACK_ADDRESS, port, create_app(session, token), threaded=True, fd=listener.fileno())
        url = f"http://{LOOPBACK_ADDRESS}:{listener.getsockname()[1]}/#token={token}"
        print(f"Review at {url}\nEach decision is saved at once. Press Ctrl-C to stop.", flush=True)
        with _open_browser(url, session.directory.path) if open_browser else nullcontext():
            server.serve_forever()


@contextmanager
def _open_browser(url: str, directory: Path) -> Iterator[None]:
    """Open `url` through a redirect file that only its owner can read, since a command line is visible to all users.

    The file is in `directory`, because sandboxed browsers cannot read the system's temporary directory. It is deleted
    when the context ends, or earlier by a timer, so that a killed server does not leave it behind.
    """
    with NamedTemporaryFile("w", prefix="open-review-", suffix=".html", dir=directory, delete=False) as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">')
    path = Path(file.name)
    timer = threading.Timer(_REDIRECT_FILE_LIFETIME_SECONDS, path.unlink, kwargs={"missing_ok": True})
    timer.start()
    # Some browsers block the call until they exit.
    threading.Thread(target=webbrowser.open, args=(path.as_uri(),), daemon=True).start()
    try:
        yield
    finally:
        timer.cancel()
        path.unlink(missing_ok=True)
