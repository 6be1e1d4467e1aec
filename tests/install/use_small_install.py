"""Uses each command of the small install. `.ci/check-small-install` runs this in an environment without extras."""

import csv
import json
import re
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from PIL import Image

from delineo.core.errors import TRAIN_EXTRA_MODULES
from delineo.datasets.phantoms import head_phantom

COMMAND = Path(sys.executable).with_name("delineo")
IMAGE_COUNT = 4


def run_command(arguments, expected_status=0):
    process = subprocess.run([COMMAND, *arguments.split()], capture_output=True, text=True)
    assert process.returncode == expected_status, f"delineo {arguments}\n{process.stdout}{process.stderr}"
    return process


def write_phantoms():
    manual_rows = ["filename,head_circumference_mm"]
    for name in ("images", "labels"):
        Path("data", name).mkdir(parents=True)
    for seed in range(IMAGE_COUNT):
        phantom = head_phantom(seed)
        Image.fromarray(phantom.frame.pixels).save(f"data/images/scan{seed}.png")
        Image.fromarray(phantom.mask).save(f"data/labels/scan{seed}.png")
        manual_rows.append(f"scan{seed}.png,{200 + seed}")
    Path("manual.csv").write_text("\n".join(manual_rows))


def check_review():
    with subprocess.Popen([COMMAND, "review", "results", "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address, token = re.search(r"(http://127\.0\.0\.1:\d+)/#token=(\S+)", server.stdout.readline()).groups()
            opener = build_opener(ProxyHandler({}))
            assert b"<script" in opener.open(address, timeout=60).read()
            request = Request(f"{address}/api/frames", headers={"Authorization": f"Bearer {token}"})
            assert len(json.load(opener.open(request, timeout=60))) == IMAGE_COUNT
        finally:
            server.send_signal(signal.SIGTERM)


def main():
    assert [name for name in TRAIN_EXTRA_MODULES if find_spec(name)] == []
    write_phantoms()
    run_command("demo")
    run_command("segment fetal-head data/images --pixel-size 0.2 --start circle --fields --output results")
    assert len(list(csv.DictReader(Path("results/results.csv").read_text("utf-8-sig").splitlines()))) == IMAGE_COUNT
    for task in ("fetal-head", "coronary-vessels"):
        run_command(f"evaluate {task} data --output scores-{task}")
        assert Path(f"scores-{task}/summary.json").exists()
    run_command("agreement results manual.csv --column head_circumference_mm")
    check_review()
    for arguments in ("train fetal-head data --output model", "export fetal-head", "package --output bundles"):
        assert "delineo[train]" in run_command(arguments, expected_status=2).stderr
    print("The small install works.")


if __name__ == "__main__":
    main()
