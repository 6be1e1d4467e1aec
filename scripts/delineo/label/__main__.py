"""Start a MONAI Label server for a directory of images, on this machine's loopback address only."""

import argparse
import os
import signal
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from delineo.tasks import SHIPPED_TASKS

ENVIRONMENT_VARIABLES = {
    "MONAI_LABEL_TRACKING_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
    "OTEL_SDK_DISABLED": "true",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m delineo.label", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "studies", metavar="STUDIES", help="the directory of images; labels and runs are stored in it too"
    )
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    parser.add_argument(
        "--task", choices=SHIPPED_TASKS, metavar="TASK", help="serve only this task (default: all five)"
    )
    parser.add_argument("--downloads", action="store_true", help="let clients fetch image files, headers included")
    arguments = parser.parse_args()
    if not arguments.studies:
        parser.error("name the directory of images: make label STUDIES=DIR")
    arguments.studies = Path(arguments.studies).expanduser().resolve()
    if not arguments.studies.is_dir():
        parser.error(f"{arguments.studies} is not a directory")
    if not os.access(arguments.studies, os.W_OK):
        parser.error(f"{arguments.studies} must be writable, because labels and runs are stored in it")
    if not 0 < arguments.port < 2**16:
        parser.error(f"--port must be from 1 to 65535, got {arguments.port}")
    return arguments


def run_server(arguments: argparse.Namespace, temporary_directory: Path) -> None:
    """`temporary_directory` is MONAI Label's app directory, and holds its log and every upload."""
    (temporary_directory / "main.py").write_text("from delineo.label.app import DelineoApp\n")
    # Inherited settings, which could name a remote archive or sign-in service, do not apply.
    for name in [name for name in os.environ if name.startswith("MONAI_LABEL_")]:
        del os.environ[name]
    os.environ.update(
        ENVIRONMENT_VARIABLES,
        TMPDIR=str(temporary_directory),
        MONAI_LABEL_SESSION_PATH=str(temporary_directory / "sessions"),
    )
    tempfile.tempdir = str(temporary_directory)

    # MONAI Label reads its settings when it is imported.
    from monailabel.main import Main
    from monailabel.utils.async_tasks.utils import background_executors, stop_background_task

    main = Main()
    options = [
        *(
            "--app",
            str(temporary_directory),
            "--studies",
            str(arguments.studies),
            "--uvicorn_app",
            "delineo.label.server:app",
        ),
        *("--host", "127.0.0.1", "--port", str(arguments.port)),
        *("--conf", "task", arguments.task or "", "--conf", "downloads", "yes" * arguments.downloads),
    ]
    try:
        main.action_start_server(main.args_parser().parse_args(["start_server", *options]))
    finally:
        for queue in background_executors.values():
            queue.shutdown(wait=False, cancel_futures=True)
        stop_background_task("train")


if __name__ == "__main__":
    cli_arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that the temporary directory is removed.
    # MONAI Label reads `.env` from the working directory, and treats an image's id as a path if one exists there.
    with tempfile.TemporaryDirectory(prefix="delineo-label-") as directory, chdir(tempfile.mkdtemp(dir=directory)):
        run_server(cli_arguments, Path(directory))
