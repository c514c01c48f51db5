PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt
COMPOSE ?= docker compose
# The demo is a project of its own, so that simulated posts never mix with real ones.
DEMO_STACK := --project-name stook-demo --profile demo --env-file .env --env-file services/demo.env
STACK := $(COMPOSE) $(if $(DEMO),$(DEMO_STACK))

.PHONY: install demo test lint bench schemas constraints up down logs passwords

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

up: passwords
	$(STACK) up --build --detach --wait $(ARGS)

down:
	$(STACK) down $(ARGS)

logs:
	$(STACK) logs --follow --tail 100 $(ARGS)

# Adds those that .env lacks.
passwords:
	@test -e .env || (umask 077 && grep -v '_PASSWORD=$$' .env.example > .env)
	@for name in RABBITMQ_PASSWORD MONGO_PASSWORD STOOK_WEB_PASSWORD; do grep -q "^$$name=[^[:space:]]" .env || { \
		chmod 600 .env && printf '\n%s=%s\n' $$name \
		"$$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >> .env; }; done

schemas: .venv/installed
	$(BIN)/python -m stook_messages.schemas messages/schemas

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --group bench \
		--universal --python-version 3.11 --no-header --no-annotate -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[web]'
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) -e '.[fans,links,mongo,parquet,web]' --group dev
	@touch $@

.venv/installed-bench: .venv/installed-dev
	$(INSTALL) --group bench
	@touch $@
