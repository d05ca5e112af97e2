# Every target does its own set-up. It needs only Python 3.11+ and make.
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
BIN := .venv/bin
KERNEL_TESTS := tests/tree tests/objectives/test_contract.py tests/metrics/test_contract.py
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: demo test test-kernels lint bench

demo: .venv/.ready
	$(BIN)/boostgate demo

test: .venv/.ready
	tests/install_programs.sh
	$(BIN)/boostgate compile
	$(BIN)/pytest -n 2 --dist loadfile

test-kernels: .venv/.ready
	NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic $(BIN)/pytest -q -n 2 --dist loadfile $(KERNEL_TESTS)

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.ready
	$(UV) sync --frozen --inexact --group bench
	$(BIN)/python -m benchmarks.speed

.venv/.ready: pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --inexact
	touch $@

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
