PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Byte-compiling every module of every package would take most of the time, so Python keeps those it uses.
INSTALLER ?= $(BIN)/pip install --quiet --disable-pip-version-check --no-compile --prefer-binary
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-cluster test-deploy soak lint

# Simulate a small release and run every stage on it.
demo: $(VENV)/.installed
	$(BIN)/kompute-dask simulate --out demo-output/release --overwrite
	$(BIN)/kompute-dask run --config jobs/demo.toml

# Needs only Python. Tests that want the real data or Chromium skip without them.
test: $(VENV)/.installed-test
	$(BIN)/pytest --ignore=tests/cluster --ignore=tests/deploy -ra -n auto --maxprocesses 4 --dist loadfile

# Faults on a real scheduler, workers and S3 server. Needs SeaweedFS's `weed` on PATH.
test-cluster: $(VENV)/.installed-test-deploy
	$(BIN)/pytest tests/cluster -ra

# The files of deploy/ against their schemas, the demo after the image's steps, and the demo and the comparisons
# with R on the lowest versions allowed. Needs git and a package index.
test-deploy: $(VENV)/.installed-test-deploy
	$(BIN)/pytest tests/deploy -ra

# Thirty kills at random moments. Needs `weed` too.
soak: $(VENV)/.installed
	$(BIN)/python -m tests.cluster.soak

# Biome, which lints and formats the report's JavaScript, needs Node.js.
lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALLER) --editable .
	@touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALLER) --editable ".[$*]"
	@touch $@
