PYTHON ?= python3
BIN := .venv/bin

# The two ends of what is supported. Each takes a version that uv can find, or a path.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.15
# Few tests, which between them use every library. `make floors EXTRAS=test TESTS=tests` runs the whole suite.
EXTRAS ?= test-ends
TESTS ?= \
	tests/test_docs.py::test_a_pages_examples_run \
	tests/test_docs.py::test_the_page_on_live_models_runs_in_order \
	tests/test_spark.py \
	tests/test_mlflow.py \
	tests/cluster/test_failures.py::test_an_adaptive_cluster_starts_from_no_workers \
	tests/columns/test_meaning.py::test_any_form_trains_and_scores_alike \
	tests/estimators/test_leaf_encoder.py \
	tests/export/test_command.py::test_the_page_runs_and_replaces_an_earlier_export \
	tests/logs/test_nested.py \
	tests/logs/test_sources.py \
	tests/model/test_releases.py \
	tests/runtime/test_private.py \
	tests/serving/test_predict.py \
	tests/serving/test_protocol.py

.PHONY: demo test ends floors newest

demo: .venv/.core
	$(BIN)/gbdtlr demo

# Tests start many processes, which would each compile the source where PYTHONDONTWRITEBYTECODE is set.
# With worksteal each worker takes a long run of tests, so few modules build their fixtures twice.
test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n 2 --dist worksteal

ends: $(BIN)/uv
	$(MAKE) -j 2 floors newest

floors: END_PYTHON = $(OLDEST_PYTHON)
floors: PINS = -c .venv/floors.txt -b .venv/floors.txt
floors: .venv/floors.txt
newest: END_PYTHON = $(NEWEST_PYTHON)

# Each end has its own kernel cache, as two releases of Numba would overwrite each other's.
floors newest: $(BIN)/uv
	$(BIN)/uv venv -q --allow-existing --python $(END_PYTHON) .venv-$@
	$(BIN)/uv pip install -q --python .venv-$@ --upgrade $(PINS) -e '.[$(EXTRAS)]'
	NUMBA_CACHE_DIR="$(CURDIR)/.venv-$@/kernels" .venv-$@/bin/pytest -q -p no:cacheprovider $(TESTS)

.venv/floors.txt: pyproject.toml | $(BIN)/python
	grep -oE '[a-z0-9-]+>=[0-9.]+' $< | sed 's/>=/==/' > $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install -q uv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.test: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --python .venv --compile-bytecode -e '.[test]'
	touch $@
