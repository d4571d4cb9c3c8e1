PYTHON ?= python3
# The wheel is checked on the latest Python, which MOABB does not support yet.
LATEST_PYTHON ?= python3.15
BIN := .venv/bin

.PHONY: demo lint test doc wheel

demo: .venv/with-core
	$(BIN)/python -m bttadg_sk evaluate

lint: .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# One thread each, since the tests run side by side.
test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2

doc: .venv/with-doc
	$(BIN)/sphinx-build -W --keep-going -q $(SPHINXOPTS) doc doc/_build/html

# Installs the wheel without extras in a new environment, and runs the main job there.
wheel: .venv/with-test
	rm -rf build dist
	$(BIN)/python -m build --wheel
	set -e; env=$$(mktemp -d); trap 'rm -rf "$$env"' EXIT; \
	$(LATEST_PYTHON) -m venv "$$env"; cd "$$env"; \
	bin/pip install --quiet --no-compile "$(CURDIR)"/dist/*.whl; \
	diff -r "$(CURDIR)/bttadg_sk/session/static" lib/*/site-packages/bttadg_sk/session/static; \
	bin/bttadg evaluate --subjects 1 2 3 --report report.html; test -s report.html

.venv/with-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable "$(if $(filter core,$*),.,.[$*])"
	touch $@
