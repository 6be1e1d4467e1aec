"""The SQLite database of an output directory. It is the source of every table, mask and contour file."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from delineo.core.errors import DelineoError
from delineo.runs.layout import DATABASE
from delineo.runs.records import Decision, FileRecord, FrameRecord, FrameState, Row, StoredResult

SCHEMA = (
    "CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value)",
    "CREATE TABLE files (stem TEXT PRIMARY KEY, position INT, name, generation INT, fingerprint, error, record)",
    "CREATE INDEX files_by_position ON files (position, stem)",
    """CREATE TABLE frames (
        stem TEXT PRIMARY KEY, file_stem TEXT, frame INT, is_outdated INT, status, row, parts, annotation_files)""",
    "CREATE INDEX frames_by_file ON frames (file_stem, frame)",
    """CREATE TABLE decisions (
        stem TEXT PRIMARY KEY, revision INT, decision, reviewer, decided_at, outline_digest, fingerprint,
        status, row, parts, annotation_files)""",
    "CREATE TABLE decision_history AS SELECT * FROM decisions",
    "CREATE TABLE outputs (name TEXT PRIMARY KEY, file_stem TEXT, frame_stem TEXT, digest) WITHOUT ROWID",
    "CREATE INDEX outputs_by_owner ON outputs (file_stem, frame_stem)",
    "CREATE TABLE stale_outputs (id INTEGER PRIMARY KEY AUTOINCREMENT, scope, stem TEXT, UNIQUE (scope, stem))",
)
_FRAMES = "files f CROSS JOIN frames a ON a.file_stem = f.stem LEFT JOIN decisions d ON d.stem = a.stem"
_INPUT_ORDER = "ORDER BY f.position, f.stem, a.frame"
_encode_json = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item()).encode
_decode_json = msgspec.json.decode

type OutputScope = Literal["frame", "file", "summaries"]


class OutputOwner(NamedTuple):
    """What an output file belongs to: a frame, a whole input file (no `frame_stem`), or the run (neither stem)."""

    file_stem: str = ""
    frame_stem: str = ""


@contextmanager
def open_result_database(output_directory: Path, *, is_durable: bool = False) -> Iterator["ResultDatabase"]:
    """Connect to the database. With `is_durable`, each commit also survives a power failure."""
    path = output_directory / DATABASE
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
            yield ResultDatabase(connection)
    except sqlite3.DatabaseError as error:
        raise DelineoError(f"The result database {path} cannot be used: {error}.") from None


class ResultDatabase:
    """One connection, for one thread. A change outside `begin_transaction` is committed immediately."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self.execute = connection, connection.execute

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Commit the block's changes together or not at all. A nested block joins the outer transaction."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def copy_to(self, directory: Path) -> None:
        with closing(sqlite3.connect(directory / DATABASE)) as target:
            self._connection.backup(target)

    def get_note(self, name: str) -> Any:
        row = self.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return row and _decode_json(row[0])

    def set_note(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO notes VALUES (?, ?)", [name, _encode_json(value)])

    # Input files

    def list_files(self) -> list[FileRecord]:
        return [_decode_file(text) for (text,) in self.execute("SELECT record FROM files ORDER BY position, stem")]

    def get_file(self, stem: str) -> FileRecord:
        return _decode_file(self.execute("SELECT record FROM files WHERE stem = ?", [stem]).fetchone()[0])

    def upsert_file(self, file: FileRecord) -> None:
        # The standard library's encoder escapes the surrogates in a path that is not UTF-8; msgspec's rejects them.
        values = file.stem, file.position, file.name, file.generation, file.fingerprint, file.error
        self.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", [*values, json.dumps(asdict(file))])

    def delete_file(self, stem: str) -> None:
        """Delete a file's records. Its decisions move to the history."""
        for frame in list(self.iterate_frames(stem)):
            self._archive_decision(frame.stem)
            self.execute("DELETE FROM decisions WHERE stem = ?", [frame.stem])
            self.delete_frame(frame.stem)
        self.execute("DELETE FROM files WHERE stem = ?", [stem])
        self.execute("DELETE FROM outputs WHERE file_stem = ?", [stem])
        self.execute("DELETE FROM stale_outputs WHERE scope = 'file' AND stem = ?", [stem])

    def get_file_errors(self) -> dict[str, str]:
        return dict(self.execute("SELECT stem, error FROM files WHERE error != ''"))

    # Frames

    def add_frame(self, frame: FrameRecord) -> None:
        values = frame.stem, frame.file_stem, frame.index, *_encode_result(frame.result)
        self.execute("REPLACE INTO frames VALUES (?, ?, ?, 0, ?, ?, ?, ?)", values)
        self.record_outputs(OutputOwner(frame.file_stem, frame.stem), frame.output_digests)

    def delete_frame(self, stem: str) -> None:
        self.execute("DELETE FROM frames WHERE stem = ?", [stem])
        self.execute("DELETE FROM stale_outputs WHERE scope = 'frame' AND stem = ?", [stem])

    def mark_frame_outdated(self, stem: str) -> None:
        """Keep a frame in the tables until its automatic result has been recomputed."""
        self.execute("UPDATE frames SET is_outdated = 1 WHERE stem = ?", [stem])

    def list_frame_progress(self, file_stem: str) -> list[tuple[str, int, bool, bool]]:
        """Each frame's stem, its index, whether its automatic result is valid, and whether it has a decision."""
        columns = "a.stem, a.frame, a.status != 'failed' AND NOT a.is_outdated, d.row IS NOT NULL"
        return self.execute(f"SELECT {columns} FROM {_FRAMES} WHERE f.stem = ?", [file_stem]).fetchall()

    def iterate_frames(self, file_stem: str | None = None) -> Iterator[FrameState]:
        """The frames of one file or of all, in input order."""
        return self._select_frames("1") if file_stem is None else self._select_frames("f.stem = ?", file_stem)

    def get_frame(self, stem: str) -> FrameState:
        """Raises `KeyError` for an unknown stem."""
        frames = list(
            self._select_frames("f.stem = (SELECT file_stem FROM frames WHERE stem = ?1) AND a.stem = ?1", stem)
        )
        if not frames:
            raise KeyError(stem)
        return frames[0]

    def get_result(self, stem: str, *, automatic: bool = False) -> StoredResult:
        """A frame's current result, or its automatic one."""
        query = "SELECT row, parts, annotation_files FROM {} WHERE stem = ? AND row IS NOT NULL"
        values = None if automatic else self.execute(query.format("decisions"), [stem]).fetchone()
        row, parts, annotation_files = values or self.execute(query.format("frames"), [stem]).fetchone()
        return StoredResult(_decode_json(row), _decode_json(parts), msgspec.msgpack.decode(annotation_files))

    def iterate_parts(self) -> Iterator[tuple[str, int, list[Row]]]:
        """Each frame's image name, index and current parts, in input order."""
        query = f"SELECT f.name, a.frame, coalesce(d.parts, a.parts) FROM {_FRAMES} {_INPUT_ORDER}"
        return ((image, index, _decode_json(parts)) for image, index, parts in self.execute(query))

    def count_statuses(self) -> dict[str, int]:
        """The number of rows of `results.csv` with each status."""
        counts = dict(self.execute(f"SELECT coalesce(d.status, a.status), count(*) FROM {_FRAMES} GROUP BY 1"))
        return counts | {"failed": counts.get("failed", 0) + len(self.get_file_errors())}

    def _select_frames(self, condition: str, *arguments: str) -> Iterator[FrameState]:
        query = f"""
            SELECT a.stem, f.stem, f.name, a.frame, a.row, d.row, coalesce(d.decision, 'automatic'), d.reviewer,
                d.decided_at, f.generation + coalesce(d.revision, 0), d.outline_digest
            FROM {_FRAMES} WHERE {condition} {_INPUT_ORDER}"""
        for stem, file_stem, image, index, row, decision_row, *decision in self.execute(query, arguments):
            decision_row = decision_row and _decode_json(decision_row)
            yield FrameState(stem, file_stem, image, index, _decode_json(row), decision_row, *decision)

    # Decisions

    def add_decision(
        self,
        stem: str,
        decision: Decision,
        result: StoredResult | None,
        *,
        reviewer: str | None = None,
        decided_at: str | None = None,
        outline_digest: str | None = None,
        fingerprint: str = "",
    ) -> None:
        """Add a revision, and move the previous one to the history. `fingerprint` is that of the measured input."""
        self._archive_decision(stem)
        revision = "coalesce((SELECT revision FROM decisions WHERE stem = ?1), 0) + 1"
        self.execute(
            f"REPLACE INTO decisions VALUES (?1, {revision}, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [stem, decision, reviewer, decided_at, outline_digest, fingerprint]
            + ([*_encode_result(result)] if result else [None] * 4),
        )

    def has_decisions(self) -> bool:
        return bool(self.execute("SELECT 1 FROM decisions WHERE row IS NOT NULL LIMIT 1").fetchone())

    def list_outdated_decisions(self) -> list[FrameState]:
        """The accepted and corrected frames that were measured with other parameters or another model."""
        return list(self._select_frames("d.decision IN ('accepted', 'corrected') AND d.fingerprint != f.fingerprint"))

    def _archive_decision(self, stem: str) -> None:
        self.execute("INSERT INTO decision_history SELECT * FROM decisions WHERE stem = ?", [stem])

    # Output files

    def record_outputs(self, owner: OutputOwner, digests: Mapping[str, str | None]) -> None:
        """Record the content of output files. None stands for content that may have been edited."""
        rows = ((name, *owner, digest) for name, digest in digests.items())
        self._connection.executemany("REPLACE INTO outputs VALUES (?, ?, ?, ?)", rows)

    def list_outputs(self, owner: OutputOwner) -> list[str]:
        query = "SELECT name FROM outputs WHERE file_stem = ? AND frame_stem = ?"
        return [name for (name,) in self.execute(query, owner)]

    def get_output_digest(self, name: str) -> str | None:
        row = self.execute("SELECT digest FROM outputs WHERE name = ?", [name]).fetchone()
        return row and row[0]

    def delete_output(self, name: str) -> None:
        self.execute("DELETE FROM outputs WHERE name = ?", [name])

    def mark_stale(self, scope: OutputScope, stem: str = "") -> None:
        """Record that output files differ from the database, so that they are rewritten even after a kill."""
        self.execute("REPLACE INTO stale_outputs (scope, stem) VALUES (?, ?)", [scope, stem])

    def list_stale(self, scope: OutputScope) -> list[tuple[int, str]]:
        """The identifier and stem of each mark. Marking a stem again changes its identifier."""
        return self.execute("SELECT id, stem FROM stale_outputs WHERE scope = ?", [scope]).fetchall()

    def has_stale_outputs(self) -> bool:
        return bool(self.execute("SELECT 1 FROM stale_outputs LIMIT 1").fetchone())

    def clear_stale(self, mark_id: int) -> None:
        self.execute("DELETE FROM stale_outputs WHERE id = ?", [mark_id])


def _encode_result(result: StoredResult) -> tuple[str, bytes, bytes, bytes]:
    annotation_files = msgspec.msgpack.encode(result.annotation_files)
    return result.row["status"], _encode_json(result.row), _encode_json(result.parts), annotation_files


def _decode_file(text: str) -> FileRecord:
    return msgspec.convert(json.loads(text), FileRecord)
