PYTHON ?= python$(shell cat .python-version)
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: install demo test test-fast lint

install: .venv/.installed

# uv gets an environment of its own, which leaves the system's packages alone.
$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --compile-bytecode --python .tools/bin/python
	touch $@

demo: install
	$(BIN)/delineo demo --output demo

test: install
	$(BIN)/pytest

test-fast: install
	$(BIN)/pytest -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

.PHONY: label

# MONAI Label gets an environment of its own. The empty module stands in for pydicom-seg, which fails on pydicom 3.
.label/.installed: pyproject.toml uv.lock scripts/delineo/label/requirements.txt | $(UV)
	UV_PROJECT_ENVIRONMENT=.label $(UV) sync --locked --no-dev --extra train --python .tools/bin/python
	$(UV) pip install --python .label/bin/python --requirements scripts/delineo/label/requirements.txt
	$(UV) pip install --python .label/bin/python --no-deps monailabel==0.8.5
	for site in .label/lib/python*/site-packages; do touch $$site/pydicom_seg.py; done
	touch $@

# The directory goes through the environment, unexpanded, so that neither make nor the shell reads its name as code.
unexport STUDIES
label: export DELINEO_STUDIES := $(value STUDIES)
label: .label/.installed
	@exec .label/bin/python -m delineo.label $(OPTIONS) -- "$$DELINEO_STUDIES"
