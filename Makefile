PYTHON ?= python3
BIN := .venv/bin

PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadgroup

.PHONY: demo test test-all test-extended extended-isolated extended-online tools lint docs

demo: .venv/installed
	$(BIN)/sweeper run --tiers 100 --candidate-set SchedulerParameters.batch_sched_delay=3 --scenario burst --budget 3m

# Against a real sshd and a real Slurm. Needs no root.
test: .venv/installed-dev
	$(PYTEST) -m 'not extended'

# Adds the long cases, and what needs root or other toolchains: hosts in network namespaces, Kubernetes, perf.
test-all: test test-extended

# The two parts are in different network namespaces, so they share no lease and can run at once.
test-extended: .venv/installed-dev tools
	$(MAKE) --jobs=2 --output-sync=target extended-isolated extended-online

extended-isolated:
	$(PYTEST) -m 'extended and not online'

extended-online:
	$(BIN)/pytest -m online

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
