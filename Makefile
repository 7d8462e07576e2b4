PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYTEST ?= $(BIN)/pytest

# Each process that a test starts would otherwise compile the project anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: dev install test test-slow test-e2e lint lock bench soak apps

dev: $(READY)
	@exec $(BIN)/upkeep dev --demo $(ARGS)

install: $(READY)

test: $(READY)
	$(PYTEST) -n 2 -m "not e2e and not slow" $(ARGS)

test-slow: $(READY)
	$(PYTEST) -n 2 -m "slow and not e2e" $(ARGS)

# The tests that keep Dagster busy form a group and take turns, or they starve each other on two cores.
test-e2e: $(READY)
	$(PYTEST) -n 2 --dist loadgroup -m e2e $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .venv/peers --no-deps \
		-r benchmarks/peers.txt
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(READY)
	$(BIN)/python -m benchmarks.soak $(ARGS)

apps: $(READY)
	$(BIN)/python -m apps $(ARGS)

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

# Without bytecode Dagster takes three times as long to start.
$(READY): $(BIN)/uv pyproject.toml requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	@touch $@
