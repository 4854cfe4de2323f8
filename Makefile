# Each target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs bench

demo: $(VENV)/installed
	$(BIN)/python examples/quick_start.py

test: $(VENV)/installed-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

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

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
