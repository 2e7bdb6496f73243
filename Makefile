PYTHON ?= python3
BIN := .venv/bin
# uv finds or downloads the Python that .python-version names. If it is not on PATH, it is installed into .venv-uv.
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo .venv-uv/bin/uv)
INSTALL := $(UV) pip install -q --compile-bytecode --python .venv --upgrade

.PHONY: demo test lint reference bench install-test mutation-test windows windows-test

demo: .venv/.runs
	$(BIN)/minewater demo

# One thread for each worker: BLAS and OpenMP threads would compete with the other workers.
test: .venv/.tests
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --dist worksteal

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.tests
	$(BIN)/python docs/reference.py

# DATA is an optional directory of real data; docs/accuracy.md says what it holds.
bench: .venv-bench/.ready
	.venv-bench/bin/python -m compileall -q src
	.venv-bench/bin/python -m benchmarks $(PARTS) $(if $(DATA),--data $(DATA))

install-test: .venv/.tests | $(UV)
	$(BIN)/python .ci/install_test.py $(UV)

# ONLY is an optional part of a module's path, such as drawdown. SAMPLE is an optional number of random mutants.
mutation-test: .venv/.tests
	$(BIN)/python .ci/mutation_test.py $(ONLY) $(if $(SAMPLE),--sample $(SAMPLE)) $(if $(SEED),--seed $(SEED))

windows: .venv/.windows
	@command -v micromamba >/dev/null || { echo "The Windows zip needs micromamba; see docs/windows.md." >&2; exit 1; }
	$(BIN)/python -m windows

windows-test: windows .venv/.tests
	$(BIN)/python -m pytest windows/tests --timeout 900 --durations=5

# Run outside the project, where pyenv would apply .python-version and fail if that version is not installed.
.venv-uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install -q uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv -q --clear --seed .venv

.venv/.runs: pyproject.toml .venv/pyvenv.cfg | $(UV)
	$(INSTALL) -e .
	touch $@

.venv/.tests: .venv/.runs | $(UV)
	$(INSTALL) -e ".[dev]"
	touch $@

.venv/.windows: .venv/.runs | $(UV)
	$(INSTALL) -e ".[windows]"
	touch $@

.venv-bench/.ready: pyproject.toml .python-version | $(UV)
	$(UV) venv -q --clear --seed .venv-bench
	$(UV) pip install -q --compile-bytecode --python .venv-bench -e ".[bench]"
	touch $@
