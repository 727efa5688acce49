PYTHON ?= python3
BIN := .venv/bin
PORT ?= 19092
# Sorted by their number of tests, the files with one long test would start last.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo demo-kafka test test-quick lint wheels bench chaos soak pins

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/router demo

demo-kafka: install
	deploy/kafka/with $(PORT) $(BIN)/router demo --kafka 127.0.0.1:$(PORT)

# The kernels check no bounds, so their tests run a second time with the checks compiled in.
test: install
	$(PYTEST)
	NUMBA_BOUNDSCHECK=1 $(PYTEST) $(KERNEL_TESTS)

test-quick: install
	$(PYTEST) -m 'not slow'

KERNEL_TESTS := tests/pipeline tests/training/train/test_solvers.py \
	tests/connectors/kafka/client/test_batches.py tests/connectors/kafka/client/test_partitioner.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# A plain install must need no compiler, on either processor and the oldest and newest Python.
wheels: install
	for processor in x86_64 aarch64; do for python in 3.11 3.14; do \
		$(BIN)/uv pip compile pyproject.toml --constraint constraints.txt --only-binary :all: --quiet \
			--python-platform $$processor-manylinux_2_28 --python-version $$python >/dev/null || exit; \
	done; done

bench: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks $(PARTS)

chaos: install
	$(BIN)/python -m benchmarks.chaos

soak: install
	$(BIN)/python -m benchmarks.soak

# Pins for every platform and every supported Python.
pins: install
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt
