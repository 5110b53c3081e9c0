PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
WINE ?= .wine

# Packages are compiled as they are first imported, which is far quicker than compiling all of them.
INSTALL := -m pip install --quiet --no-compile -c constraints.txt
# Its parts that labctl uses work on later Pythons than it declares.
PSYCHOPY := --no-deps --ignore-requires-python psychopy
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test cohorts windows windows-faults wheel keys bench

demo: $(VENV)/.app
	$(BIN)/labctl demo

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 4 -m "not cohort and not long"

cohorts: $(VENV)/.test
	$(BIN)/pytest -n 4 -m "cohort or long"

windows: $(VENV)/.test $(WINE)/.ready
	tests/wine/install $(WINE) --no-deps --reinstall .
	tests/wine/run-tests $(WINE) $(BIN)/labctl

windows-faults: $(WINE)/.ready
	tests/wine/install $(WINE) --no-deps --reinstall .
	tests/wine/python $(WINE) -m pytest -p no:cacheprovider -m long tests/on_windows tests/system/test_process_faults.py

keys: $(VENV)/.test
	$(BIN)/python tests/support/key_tables.py

wheel:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv $$scratch/env; \
	$$scratch/env/bin/pip wheel --quiet --no-deps --wheel-dir $$scratch .; \
	$$scratch/env/bin/python $(INSTALL) $$scratch/labctl-*.whl; \
	cd $$scratch; env/bin/labctl demo --headless; env/bin/labctl replay labctl-demo/sub-demo1/ses-demo --verify

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/run_all.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(WINE)/.ready: pyproject.toml constraints.txt tests/wine/set-up
	PYTHON=$(PYTHON) tests/wine/set-up $(WINE)
	touch $@

$(VENV)/.app: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) -e .
	$(BIN)/python $(INSTALL) $(PSYCHOPY)
	touch $@

$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) -e ".[$*]"
	$(BIN)/python $(INSTALL) $(PSYCHOPY)
	touch $@
