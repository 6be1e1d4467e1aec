"""What the manual tells a reader to type is run."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from delineo.cli import main


def read_code_blocks(path, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", path.read_text(), re.S))


@pytest.mark.slow
def test_the_tutorial(root, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(
        ["bash", "-ec", read_code_blocks(root / "docs/tutorial.md", "sh")], cwd=tmp_path, env=environment, check=True
    )
    assert len(list(csv.DictReader((tmp_path / "results/results.csv").read_text().splitlines()))) == 20
    assert json.loads((tmp_path / "scores/summary.json").read_text())["scores"]["all"]["dsc"]["mean"] > 0.98
    cell_scores = json.loads((tmp_path / "cell-scores/summary.json").read_text())["scores"]["all"]
    assert min(cell_scores["dsc"]["mean"], cell_scores["nucleus_dsc"]["mean"]) > 0.85
    rows = list(csv.DictReader((tmp_path / "cell-results/results.csv").read_text().splitlines()))
    assert {(row["cell_count"], row["nucleus_count"]) for row in rows} == {("3", "3")}


@pytest.mark.parametrize(("page", "variable"), [("api.md", "corrected"), ("method.md", "network")])
def test_python_snippets(root, page, variable):
    names = {}
    exec(read_code_blocks(root / "docs" / page, "python"), names)
    assert names[variable] is not None


def test_the_demo_runs_and_runs_again(tmp_path, capsys):
    for _ in range(2):
        assert main(["demo", "--output", str(tmp_path)]) == 0
        assert "PHANTOMS" in capsys.readouterr().out
    assert len(list(tmp_path.glob("*/report.html"))) == 2


def test_every_link_has_a_target(root):
    pages = [*root.glob("*.md"), *root.glob("docs/*.md"), *root.glob("models/*/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
