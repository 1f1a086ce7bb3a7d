PYTHON ?= python3
BIN := .venv/bin
# The tests run on this torch, where there is a build of it. Users get whichever release suits them.
TORCH ?= torch==2.13.0; python_version < '3.15'

.PHONY: demo test lint docs benchmark

demo: .venv/.core
	$(BIN)/fmab run --scenario model1 --scenario model2 --runs 200 --out results/demo
	@echo "regret plots: results/demo/figures/model1-regret.png and model2-regret.png"

test: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo "the site: build/site/index.html"

benchmark: .venv/.dev
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/waiting.py
	$(BIN)/python benchmarks/newcomer.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/learning.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@ .venv/.core
