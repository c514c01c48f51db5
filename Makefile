PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt

.PHONY: install demo test lint bench schemas constraints up down logs

install: .venv/installed

demo: .venv/installed
	@$(BIN)/stook demo

test: .venv/installed-dev
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	@$(BIN)/python -m benchmarks $(ARGS)

schemas: .venv/installed
	$(BIN)/python -m stook_messages.schemas messages/schemas

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --group bench \
		--universal --python-version 3.11 --no-header --no-annotate -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) -e '.[mongo,parquet]' --group dev
	@touch $@

.venv/installed-bench: .venv/installed-dev
	$(INSTALL) --group bench
	@touch $@
