PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quality

demo: .venv/.product
	$(BIN)/kinrl demo --example coaching -o out/demo

# Tests start many processes, and each would otherwise compile every library's source again.
test quality: export PYTHONDONTWRITEBYTECODE :=
test quality: export PYTHONPYCACHEPREFIX := $(CURDIR)/.venv/bytecode
test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not quality"

quality: .venv/.test
	$(BIN)/pytest -q -n 2 --dist worksteal -m quality

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e ".[test]"
	touch $@
