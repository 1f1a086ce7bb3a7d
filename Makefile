PYTHON ?= python3
BIN := .venv/bin
LOWEST := build/lowest
EXTRAS := sb3,pettingzoo,dask,excel,parquet
# The tests run on this torch, where there is a build of it. Users get whichever release suits them.
TORCH ?= torch==2.13.0; python_version < '3.15'

.PHONY: demo test test-fast lint docs lowest benchmark

demo: .venv/.core
	$(BIN)/fmab run --scenario model1 --scenario model2 --runs 200 --out results/demo
	@echo "regret plots: results/demo/figures/model1-regret.png and model2-regret.png"

test: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

test-fast: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.dev
	rm -rf build/site build/doctrees
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir build/doctrees \
		$(SPHINXOPTS) . build/site
	@echo "the site: build/site/index.html"

# The compiled code is kept apart, so that it does not push the usual versions' out of the cache.
lowest: export NUMBA_CACHE_DIR := $(abspath $(LOWEST))/numba-cache
lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest tests/zoo/test_pins.py
	rm -rf $(LOWEST)/demo
	$(LOWEST)/bin/fmab run --scenario model2 --horizon 300 --runs 20 --out $(LOWEST)/demo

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

# uv keeps a version that is already installed. So the venv starts empty, torch comes without its
# dependencies, and the test tools, which have no floors, come last.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --no-deps uv "$(TORCH)"
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct --editable ".[$(EXTRAS)]"
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --quiet pytest hypothesis
	touch $@
