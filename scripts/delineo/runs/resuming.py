"""Plans a run: which earlier results stay valid, which are recomputed, and when the output directory is refused."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from delineo.core.errors import InputError
from delineo.runs import layout
from delineo.runs.backups import back_up_results
from delineo.runs.digests import compute_file_digest, read_file_stamp
from delineo.runs.input_files import InputFile, match_polygons
from delineo.runs.options import SegmentationOptions
from delineo.runs.records import FileRecord
from delineo.runs.relocation import compute_relative_path, list_locations, match_inputs
from delineo.runs.result_database import OutputOwner, ResultDatabase
from delineo.runs.result_store import ResultStore

log = logging.getLogger(__name__)


def raise_if_unmanaged_files(output_directory: Path, names: Iterable[str]) -> None:
    for path in map(output_directory.joinpath, names):
        if any(path.iterdir()) if path.is_dir() else path.exists():
            raise InputError(f"{path} is not from this run, and is kept: move it, or choose another output directory.")


class RunPlan:
    """Validates a run against the output directory, and assigns the inputs' stems. Only `apply_changes` writes."""

    def __init__(self, store: ResultStore, inputs: Sequence[Path], files: Sequence[InputFile]) -> None:
        self._store, self._input_files = store, files
        options, database, directory = store.options, store.database, store.directory
        self._claims = [name for name in database.get_note("claims") or () if (directory / name).exists()]
        self._is_emptied = not set(self._claims) - {layout.BACKUPS}
        records = [] if self._is_emptied else database.list_files()
        self._has_results = any(_has_results(database, record) for record in records)
        previous_settings = database.get_note("settings")
        self._is_new_model = self._has_results and _identify_model(previous_settings) != _identify_model(
            options.settings
        )
        if self._has_results:
            _validate_settings(previous_settings, options.settings, directory)
        raise_if_unmanaged_files(directory, sorted(set(layout.list_output_names(options)) - set(self._claims)))

        self._matches = match_inputs(files, records, directory)
        matched_stems = {record.stem for record in self._matches.values()}
        absent_records = [record for record in records if record.stem not in matched_stems]
        self._retained_records = [record for record in absent_records if _has_results(database, record)]
        self._validate_absent_inputs([path.resolve() for path in inputs])
        if not files and not self._retained_records:
            raise InputError(f"There is no image in {', '.join(map(str, inputs))}.")

        self.file_stems = matched_stems | {record.stem for record in self._retained_records}
        new_stems = iter(layout.allocate_stems([f.name for f in files if f.path not in self._matches], self.file_stems))
        self._valid_stems = set(self.file_stems)
        for file in files:
            file.stem = self._matches[file.path].stem if file.path in self._matches else next(new_stems)
            self.file_stems.add(file.stem)
        if options.polygons and files:
            match_polygons(options.polygons, files, self.file_stems)
        self._fingerprints = [file.compute_fingerprint(options) for file in files]

    def apply_changes(self) -> list[InputFile]:
        """Back up and invalidate what is outdated, record the run, and return the inputs that have pending frames."""
        store, database, options = self._store, self._store.database, self._store.options
        if self._is_new_model:
            store.refresh_outputs()
        if self._is_new_model or (self._is_emptied and database.has_decisions()):
            backup_directory = back_up_results(store.directory, database)
            log.warning(
                "The earlier results are copied to %s. Automatic results are recomputed with this model, "
                "precision and version.",
                backup_directory,
            )
        self._invalidated_count = 0
        with database.begin_transaction():
            for record in database.list_files():
                if record.stem not in self._valid_stems:
                    database.delete_file(record.stem)
                    database.mark_stale("summaries")
            pending_files = [file for position, file in enumerate(self._input_files) if self._plan_file(position, file)]
            if database.get_note("settings") != options.settings:
                database.mark_stale("summaries")
            model = options.model_directory and str(options.model_directory.resolve())
            database.set_note("model_location", model and [model, compute_relative_path(model, store.directory)])
            database.set_note("settings", options.settings)
            database.set_note("claims", sorted({*self._claims, *layout.list_output_names(options)}))
        store.write_run_record()
        if pending_files:
            _remove_temporary_files(options, store.directory)
        if self._invalidated_count:
            store.refresh_outputs()
            if not self._is_new_model:
                log.warning(
                    "Files that are recomputed, because their content, table row, polygons or options changed: %d.",
                    self._invalidated_count,
                )
        if records := self._retained_records:
            log.warning("Results are kept for inputs that are missing: %d, such as %r.", len(records), records[0].name)
        return pending_files

    def _validate_absent_inputs(self, roots: Sequence[Path]) -> None:
        """Results without an input stay only if that input was deleted, so that two studies are never mixed."""
        for record in self._retained_records:
            paths = list_locations(record.path, record.relative_path, self._store.directory)
            is_below_inputs = any(path.is_relative_to(root) for path in paths for root in roots)
            if not is_below_inputs and (not self._matches or any(path.exists() for path in paths)):
                raise InputError(
                    f"{self._store.directory} holds results for other inputs, such as {record.path!r}, which are "
                    "kept. Pass those inputs too, or choose another output directory."
                )

    def _plan_file(self, position: int, file: InputFile) -> bool:
        """Update one input's records, and return whether it has pending frames."""
        database, previous = self._store.database, self._matches.get(file.path)
        record = replace(
            previous or FileRecord(file.stem, file.path, file.name, position),
            path=file.path,
            relative_path=compute_relative_path(file.path, self._store.directory),
            name=file.name,
            position=position,
            stamp=read_file_stamp(file.path),
            fingerprint=self._fingerprints[position],
            parameters=file.parameters,
        )
        if previous:
            if previous.digest and record.stamp != previous.stamp:
                record = replace(record, digest=compute_file_digest(file.path))
                if not record.digest and _has_results(database, previous):
                    log.warning("%r cannot be read, so its earlier results are kept.", file.name)
                    return False
            record = self._invalidate_results(previous, record, file)
        if record != previous:
            database.upsert_file(record)
            database.mark_stale("summaries")
        file.digest, file.frame_count = record.digest, record.frame_count
        return len(file.completed_frames) != record.frame_count

    def _invalidate_results(self, previous: FileRecord, record: FileRecord, file: InputFile) -> FileRecord:
        """Remove a known input's failed, incomplete and outdated results, and set its completed and decided frames."""
        database, files = self._store.database, self._store.files
        is_new_content = record.digest != previous.digest
        is_outdated = is_new_content or record.fingerprint != previous.fingerprint
        completed_frames, decided_stems, is_invalidated = set(), set(), False
        for stem, index, is_valid, is_decided in database.list_frame_progress(record.stem):
            output_names = database.list_outputs(OutputOwner(record.stem, stem))
            if is_decided and is_new_content:
                log.warning("The input of %r has changed: its review decision moves to %s.", stem, layout.BACKUPS)
                database.add_decision(stem, "automatic", None)
            elif is_decided:
                decided_stems.add(stem)
            if is_valid and not is_outdated and self._has_all_files(output_names):
                completed_frames.add(index)
                continue
            if stem in decided_stems:
                database.mark_frame_outdated(stem)
            else:
                files.remove_files(output_names, always_back_up=is_new_content)
                database.delete_frame(stem)
            is_invalidated |= is_valid
            database.mark_stale("summaries")
        file.completed_frames, file.decided_stems = frozenset(completed_frames), frozenset(decided_stems)
        volume_names = database.list_outputs(OutputOwner(record.stem))
        if is_outdated:
            self._invalidated_count += is_invalidated
            files.remove_files(volume_names, always_back_up=is_new_content)
            record = replace(record, frame_count=None, error="")
        elif record.error or not self._has_all_files(volume_names):
            database.mark_stale("file", record.stem)
        return replace(record, generation=record.generation + 1) if is_invalidated else record

    def _has_all_files(self, names: Iterable[str]) -> bool:
        return all((self._store.directory / name).exists() for name in names)


def _has_results(database: ResultDatabase, record: FileRecord) -> bool:
    return any(is_valid or is_decided for *_, is_valid, is_decided in database.list_frame_progress(record.stem))


def _identify_model(settings: dict[str, Any]) -> tuple[Any, ...]:
    """What must be equal for two automatic results to be comparable."""
    return settings["version"], settings["model_sha256"], settings["precision"]


def _validate_settings(previous: dict[str, Any], current: dict[str, Any], output_directory: Path) -> None:
    """An option may be added, since what it affects is then recomputed, but not altered or dropped."""
    previous_values, current_values = ({"task": each["task"], **each["options"]} for each in (previous, current))
    if previous["model_sha256"] != current["model_sha256"]:
        del previous_values["start"]  # Its default belongs to the model.
    for name, value in previous_values.items():
        if value and value != current_values[name]:
            difference = (
                "--model was passed" if name == "model" else f"their {name} is {value}, not {current_values[name]}"
            )
            raise InputError(
                f"{output_directory} holds other results, which are kept: {difference}. "
                "Repeat their options, or choose another output directory."
            )


def _remove_temporary_files(options: SegmentationOptions, output_directory: Path) -> None:
    """Delete what a killed run left incomplete."""
    pattern = f"{layout.TEMPORARY_PREFIX}*"
    for pattern_prefix in ("", *(f"{name}/**/" for name in layout.list_output_directories(options))):
        for path in output_directory.glob(pattern_prefix + pattern):
            path.unlink()
