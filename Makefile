PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all test-namespaces test-other-tools tools lint docs

demo: .venv/installed
	$(BIN)/sweeper run --tiers 100,1000

# Against a real sshd and a real Slurm. Needs no root.
test: .venv/installed-dev
	$(BIN)/pytest -m 'not extended'

# Adds what needs root or other toolchains: hosts in network namespaces, Kubernetes, other tools' readers.
test-all: test-namespaces test-other-tools

# These lease only hosts of their own, so `make --jobs` may run them beside the rest.
test-namespaces: .venv/installed-dev tools
	$(BIN)/pytest -m namespaces

test-other-tools: test tools
	$(BIN)/pytest -m 'extended and not namespaces'

tools:
	tests/install-tools

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# The pages that are generated from the code.
docs: .venv/installed-dev
	$(BIN)/python -m tests.rigs.generated_docs

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --use-pep517 --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --use-pep517 --editable '.[dev]'
	touch $@ .venv/installed
