PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

JOBS ?= 2
PYTEST := $(BIN)/pytest -n $(JOBS)

.PHONY: run quick test test-large test-gpu test-agents bench docs recheck

run: $(VENV)/.run
	@$(BIN)/termchat $(ARGS)

quick: $(VENV)/.dev
	$(PYTEST) --dist worksteal -m quick $(ARGS)

# The slow tests are one group, which comes last: see tests/support/suite.py.
test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) --dist loadgroup --no-loadscope-reorder $(ARGS)

test-large: $(VENV)/.dev
	$(BIN)/pytest -m large $(ARGS)

test-gpu: $(VENV)/.dev
	$(BIN)/pytest -m gpu $(ARGS)

test-agents: $(VENV)/.dev
	sh scripts/peers.sh --with-agents
	$(BIN)/pytest -m agents $(ARGS)

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(VENV)/.dev
	$(BIN)/python -m scripts.reference
	$(BIN)/python -m scripts.screenshot

# TERMCHAT_BUILD=native is heeded in an environment that exists, too: see docs/install.md.
$(VENV)/.run: pyproject.toml constraints.txt $(if $(TERMCHAT_BUILD),recheck)
	@sh scripts/setup.sh "$(PYTHON)" $(VENV) '.[mcp,serve]'
	@touch $@

# The checks ask no index for a prebuilt llama.cpp.
$(VENV)/.dev: pyproject.toml constraints.txt $(if $(TERMCHAT_BUILD),recheck)
	@TERMCHAT_WHEEL_INDEX= sh scripts/setup.sh "$(PYTHON)" $(VENV) '.[dev]'
	@touch $@ $(VENV)/.run
