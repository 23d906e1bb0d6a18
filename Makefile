PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: run test bench docs

run: $(VENV)/.run
	@$(BIN)/termchat $(ARGS)

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest $(ARGS)

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(VENV)/.dev
	$(BIN)/python -m scripts.reference
	$(BIN)/python -m scripts.screenshot

$(VENV)/.run: pyproject.toml constraints.txt
	@sh scripts/setup.sh "$(PYTHON)" $(VENV) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt
	@sh scripts/setup.sh "$(PYTHON)" $(VENV) '.[dev]'
	@touch $@ $(VENV)/.run
