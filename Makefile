# Each target sets up what it needs in $(VENV). Pass options as ARGS, as in: make demo ARGS="--patients 12"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test chaos compose-check lint train-tools all-tools constraints

demo: $(VENV)/.has-base
	@exec $(BIN)/heartward demo $(ARGS)

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder $(ARGS)

chaos: $(VENV)/.has-test
	$(BIN)/python -m tests.chaos $(ARGS)

compose-check: $(VENV)/.has-test
	$(BIN)/python -m tests.deploy.compose_check $(ARGS)

# The training code cannot be type-checked without torch.
lint: $(VENV)/.has-test $(VENV)/.has-lint train-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

train-tools: $(VENV)/.has-train

all-tools: $(VENV)/.has-test,lint,train
	@touch $(VENV)/.has-test $(VENV)/.has-lint $(VENV)/.has-train

constraints: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra test --extra lint --extra train --universal --python-version 3.11 \
		--quiet --no-annotate --custom-compile-command "make constraints" --output-file constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Heartward needs Python 3.11 or newer: name one with PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	@touch $@
