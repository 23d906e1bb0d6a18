PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

JOBS ?= 2
# The slow tests are one group, which comes last: see tests/support/suite.py.
PYTEST := $(BIN)/pytest -n $(JOBS) --dist loadgroup --no-loadscope-reorder

.PHONY: run quick test bench docs

run: $(VENV)/.run
	@$(BIN)/termchat $(ARGS)

quick: $(VENV)/.dev
	$(PYTEST) -m "not slow" $(ARGS)

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) $(ARGS)

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(VENV)/.dev
	$(BIN)/python -m scripts.reference
	$(BIN)/python -m scripts.screenshot

$(VENV)/.run: pyproject.toml constraints.txt
	@sh scripts/setup.sh "$(PYTHON)" $(VENV) '.[mcp,serve]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt
	@sh scripts/setup.sh "$(PYTHON)" $(VENV) '.[dev]'
	@touch $@ $(VENV)/.run
