PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/ready
	$(BIN)/tvmscript check examples/linear.py
	$(BIN)/tvmscript show examples/linear.py
	$(BIN)/tvmscript run examples/linear.py

test: .venv/ready
	$(BIN)/pytest -q

lint: .venv/ready
	$(BIN)/pip install --quiet --editable '.[lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[test]'
	$(BIN)/python -m compileall -q tvmscript tvmscript/grammar/ tvmscript/printer/ tvmscript/backend/
	touch $@
