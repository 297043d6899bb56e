PYTHON ?= python3
BIN := .venv/bin
CORE_INCLUDES = $(shell $(BIN)/python -c 'from core.build import includes; print(*includes())')

.PHONY: run install lint test test-full benchmark wheel

run: install
	$(BIN)/python main.py --model=gate_cnn

install: .venv/.core

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror core/*.h core/*.cpp tests/core/*.cpp
	$(BIN)/clang-tidy --quiet core/*.cpp -- -std=c++17 -DKERNELS=kBaseline $(CORE_INCLUDES)

test: lint .venv/.core
	$(BIN)/python -m pytest -n 2 --dist loadfile -m "not slow"

test-full: lint .venv/.core .venv/.installed-benchmark
	$(BIN)/python -m pytest -n 2 --dist worksteal

# It downloads the usual sets, unless DATA names a folder of them, or a set of your own.
benchmark: .venv/.core .venv/.installed-benchmark
	$(BIN)/python -m benchmarks.classifiers $(DATA)

wheel: .venv/.installed-dev
	$(BIN)/python -m build --wheel
	$(BIN)/python -m build --wheel --outdir=dist lite

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -r requirements.txt -e .
	touch $@

# Installing builds the core, and this builds it again after a change. All works without it.
.venv/.core: $(wildcard core/*.h core/*.cpp) .venv/.installed
	-$(BIN)/python core/build.py
	touch $@

.venv/.installed-dev: requirements-dev.txt .venv/.installed
	$(BIN)/python -m pip install -r requirements-dev.txt
	touch $@

.venv/.installed-benchmark: .venv/.installed
	$(BIN)/python -m pip install -e ".[benchmark]"
	touch $@
