PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-cluster lint

# Simulate a small release and run every stage on it.
demo: $(VENV)/.installed
	$(BIN)/kompute-dask simulate --out demo-output/release --overwrite
	$(BIN)/kompute-dask run --config jobs/demo.toml

# Needs only Python. Tests that want the real data or Chromium skip without them.
test: $(VENV)/.installed-test
	$(BIN)/pytest --ignore=tests/cluster -ra

# Faults on a real scheduler, workers and S3 server. Needs SeaweedFS's `weed` on PATH.
test-cluster: $(VENV)/.installed-test
	$(BIN)/pytest tests/cluster -ra

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
