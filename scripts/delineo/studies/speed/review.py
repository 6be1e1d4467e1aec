"""The review server's time to the next image in a large run, without the page's prefetching."""

from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from delineo.evaluation.scoring import Row
from delineo.review.app import create_app
from delineo.review.session import ReviewSession
from delineo.runs.directory import OutputDirectory
from delineo.runs.folder import segment_folder
from delineo.runs.records import FrameRecord, StoredResult
from delineo.runs.result_database import open_result_database
from delineo.studies.common import Study
from delineo.studies.speed.inputs import write_images
from delineo.studies.speed.timing import StageTimer

_TOKEN = "benchmark"


def _repeat_rows(output_directory: Path, row_count: int) -> None:
    """Extend a run to `row_count` rows with copies of its first, since segmenting that many would take minutes."""
    with open_result_database(output_directory) as database, database.begin_transaction():
        files = database.list_files()
        result = StoredResult(database.get_result(files[0].stem).row)
        for position in range(len(files), row_count):
            stem = f"copy-{position}"
            database.upsert_file(replace(files[0], stem=stem, name=f"{stem}.png", position=position))
            database.add_frame(FrameRecord(stem, stem, 0, 1, result))


def measure_review(study: Study, row_count: int = 10_000, image_count: int = 20) -> list[Row]:
    """The time to open a run of `row_count` fetal scans, and then to fetch and accept `image_count` of them."""
    timer = StageTimer()
    with TemporaryDirectory() as name:
        output_directory = Path(name)
        segment_folder("fetal-head", write_images(study, "fetal-head", image_count), output_directory, pixel_size=0.15)
        _repeat_rows(output_directory, row_count)
        with timer.measure_stage("open"):
            directory = OutputDirectory(output_directory)
        with directory:

            def send_request(method: str, route: str, **options: Any) -> Any:
                response = client.open(f"/api/{route}", method=method, headers=headers, **options)
                assert response.status_code == 200, response.text
                return response.json

            with timer.measure_stage("open"):
                client = create_app(ReviewSession(directory, "benchmark"), _TOKEN).test_client()
                headers = {"Authorization": f"Bearer {_TOKEN}"}
                frames = send_request("GET", "frames")
            stems = [frame["stem"] for frame in frames if not frame["stem"].startswith("copy-")]
            for stem in stems:
                with timer.measure_stage(f"fetch {stem}"):
                    state = send_request("GET", "frame", query_string={"stem": stem})
                    send_request("GET", "image", query_string={"stem": stem})
                with timer.measure_stage(f"accept {stem}"):
                    decision = {"decision": "accepted", "revision": state["summary"]["revision"]}
                    send_request("POST", "decision", query_string={"stem": stem}, json=decision)
    row: Row = {"rows": len(frames), "open, ms": 1000 * timer.totals["open"]}
    for column, action in (("next image", "fetch"), ("save a decision", "accept")):
        milliseconds = [1000 * timer.totals[f"{action} {stem}"] for stem in stems]
        row |= {f"{column}, median ms": median(milliseconds), f"{column}, longest ms": max(milliseconds)}
    return [row]
