PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check --constraint constraints.txt --editable
PINS := pyproject.toml constraints.txt
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: run test test-postgres lint bench drills tools train-install

run: .venv/has-serving
	$(BIN)/lesionlens serve $(ARGS)

test: .venv/has-everything
	$(PYTEST) $(ARGS)

test-postgres: .venv/has-everything tools
	$(PYTEST) --postgres $(or $(ARGS),tests/web tests/jobs)

lint: .venv/has-everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-everything
	$(BIN)/python -m benchmarks

drills: .venv/has-everything tools
	$(BIN)/python -m benchmarks.faults
	$(BIN)/python -m benchmarks.overload

train-install: .venv/has-training

tools: build/tools/has-all

# Debian has no S3 server and only an old Compose, and its nginx starts serving when it is installed.
build/tools/has-all: Makefile
	micromamba create --yes --quiet --prefix ./build/tools --override-channels --channel conda-forge \
		minio-server=2025.01 docker-compose=5 nginx=1
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-serving: EXTRAS = heic
.venv/has-training: EXTRAS = heic,train
.venv/has-everything: EXTRAS = heic,train,dev
.venv/has-%: $(PINS) | $(BIN)/pip
	$(INSTALL) '.[$(EXTRAS)]'
	touch $@
