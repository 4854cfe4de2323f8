# Each target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-lowest lint docs bench

demo: $(VENV)/installed
	$(BIN)/python examples/quick_start.py

test: $(VENV)/installed-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal $(TESTS)

# A quick part of the tests that touches every library, at the floors in pyproject.toml.
QUICK = tests/test_imports.py tests/designs tests/storage tests/present/test_plots.py \
	tests/frequentist/test_against_r.py tests/bayes/test_workflow.py

test-lowest: $(VENV)/installed-lowest
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(QUICK)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-docs
	$(BIN)/mkdocs build --strict

# The peers hold NumPy back, so they are kept apart.
bench:
	$(MAKE) VENV=$(VENV)-bench $(VENV)-bench/installed-bench
	$(VENV)-bench/bin/python -m benchmarks $(PARTS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

# pandas 3.0.0 cannot read the time zones of the newest dateutil.
$(VENV)/installed-lowest: pyproject.toml | $(BIN)/python
	grep -oE '[a-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' $< | sed 's/>=/==/' > $(VENV)/floors.txt
	$(BIN)/python -m pip install -q -r $(VENV)/floors.txt "python-dateutil<3" -e ".[test]"
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
