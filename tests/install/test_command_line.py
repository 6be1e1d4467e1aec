"""The help, the console's encoding and the missing extra, each in a new interpreter."""

import os
import shlex
import subprocess
import sys

import pytest

from delineo.cli import COMMANDS, create_parser
from delineo.cli.help import format_command_epilog
from delineo.core.errors import TRAIN_EXTRA_MODULES
from delineo.tasks import TASKS
from delineo.tasks.descriptions import TASK_DESCRIPTIONS


def run_command(*arguments, missing_modules=(), encoding="utf-8", cwd=None):
    script = f"import sys; sys.modules.update(dict.fromkeys({missing_modules})); import delineo.__main__"
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, encoding=encoding)


def test_the_help_describes_each_task_without_numpy():
    process = run_command("--help", missing_modules=("numpy",))
    assert tuple(TASK_DESCRIPTIONS) == TASKS
    assert all(description in process.stdout for description in TASK_DESCRIPTIONS.values()), process.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_that_parse(command):
    examples = format_command_epilog(command).partition("examples:\n")[2].splitlines()
    assert {create_parser().parse_args(shlex.split(example)[1:]).command for example in examples} == {command}


def test_an_ascii_console_shows_the_help_and_any_path(own_data, tmp_path):
    assert run_command("train", "--help", encoding="ascii").returncode == 0
    image_path = min((own_data / "images").iterdir())
    process = run_command("segment", "fetal-head", image_path, "--output", tmp_path / "結果", encoding="ascii")
    assert process.returncode == 0, process.stderr
    assert r"\u7d50\u679c" in process.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "train fetal-head . --output model",
        "export fetal-head",
        "package fetal-head --output bundles",
        "study speed . --output benchmark",
        "segment fetal-head . --device cuda --output results",
    ],
)
def test_a_command_that_needs_the_extra_names_it(arguments, own_data, tmp_path):
    (tmp_path / "image.png").write_bytes(min((own_data / "images").iterdir()).read_bytes())
    process = run_command(*arguments.split(), missing_modules=TRAIN_EXTRA_MODULES, cwd=tmp_path)
    assert process.returncode == 2, process.stderr
    assert "pip install 'delineo[train]'" in process.stderr
