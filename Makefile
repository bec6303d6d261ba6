# Needs make, and either uv or any Python 3 with pip. Pass options with ARGS:
#   make run ARGS="--port 9000"
#   make test ARGS="tests/memory -x"

PYTHON ?= python3
BIN := .venv/bin
LOCAL_UV := .uv/bin/uv
UV := $(shell command -v uv || echo $(LOCAL_UV))
INSTALL := $(UV) pip install --quiet --python $(BIN)/python
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.14 --no-header --no-annotate

.PHONY: run test bench faults lint lock

run: .venv/.installed
	@exec $(BIN)/onnie up $(ARGS)

# Three workers keep two cores busy, since tests often wait. tests/conftest.py orders the files.
test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder $(ARGS)

bench: .venv/.installed-dev
	@$(BIN)/python -m tests.bench $(ARGS)

faults: .venv/.installed-dev
	@$(BIN)/python -m tests.faults $(ARGS)

# mypy and makemigrations load the settings, which create a data directory. It has no database
# running, and makemigrations needs none.
lint: export ONNIE_DATA_DIR := .venv/lint-data
lint: export PYTHONWARNINGS := ignore:Got an error checking a consistent migration history
lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/onnie makemigrations --check --dry-run

lock: .venv/.installed-dev
	$(COMPILE) $(ARGS) --output-file requirements.txt
	$(COMPILE) $(ARGS) --output-file requirements-dev.txt --extra dev --constraint requirements.txt

# Runs in /, because in the checkout a pyenv shim fails unless pyenv has the .python-version.
$(LOCAL_UV):
	@echo "Installing uv into .uv …" >&2
	@cd / && PIP_ROOT_USER_ACTION=ignore $(PYTHON) -m pip install --quiet --disable-pip-version-check --upgrade \
		--only-binary :all: --ignore-requires-python --target "$(CURDIR)/.uv" uv || { \
		echo "Cannot install uv with $(PYTHON). Install uv (https://docs.astral.sh/uv/), then run make again." >&2; \
		exit 1; }

# uv finds the interpreter that .python-version names, or downloads it.
.venv/.created: .python-version | $(UV)
	@$(UV) venv --quiet --clear .venv
	@touch $@

.venv/.installed: .venv/.created requirements.txt pyproject.toml | $(UV)
	@echo "Installing Python packages into .venv …" >&2
	@$(INSTALL) --compile-bytecode --requirement requirements.txt --editable .
	@touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.txt | $(UV)
	@echo "Installing the development tools …" >&2
	@$(INSTALL) --compile-bytecode --requirement requirements-dev.txt
	@touch $@
