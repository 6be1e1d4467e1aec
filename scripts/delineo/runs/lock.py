"""The lock that lets one process at a time write to an output directory."""

import sqlite3
from pathlib import Path
from threading import Lock

from delineo.core.errors import DelineoError
from delineo.runs.layout import LOCK

TIMEOUT_SECONDS = 1


class OutputLock:
    """A re-entrant context manager that the threads of its owner share.

    It is an exclusive transaction on an empty SQLite file, which is portable and ends when the process dies.
    """

    def __init__(self, output_directory: Path) -> None:
        self._output_directory = output_directory
        self._mutex = Lock()
        self._depth = 0

    def __enter__(self) -> None:
        with self._mutex:
            if not self._depth:
                self._connection = self._acquire_connection()
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._mutex:
            self._depth -= 1
            if not self._depth:
                self._connection.close()

    def _acquire_connection(self) -> sqlite3.Connection:
        try:
            connection = sqlite3.connect(
                self._output_directory / LOCK, timeout=TIMEOUT_SECONDS, check_same_thread=False
            )
            try:
                connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.Error:
                connection.close()
                raise
        except sqlite3.Error as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                message = f"Another run is writing to {self._output_directory}. Retry when it has finished."
            else:
                message = f"The output directory {self._output_directory} cannot be locked for writing: {error}."
            raise DelineoError(message) from None
        return connection
