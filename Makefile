PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check --constraint constraints.txt --editable
PINS := pyproject.toml constraints.txt

.PHONY: run test lint bench train-install

run: .venv/has-serving
	$(BIN)/lesionlens serve $(ARGS)

test: .venv/has-everything
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/has-everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-everything
	$(BIN)/python -m benchmarks

train-install: .venv/has-training

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-serving: EXTRAS = heic
.venv/has-training: EXTRAS = heic,train
.venv/has-everything: EXTRAS = heic,train,dev
.venv/has-%: $(PINS) | $(BIN)/pip
	$(INSTALL) '.[$(EXTRAS)]'
	touch $@
