# Every target does its own set-up. It needs only Python 3.11+ and make.
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
BIN := .venv/bin
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: demo test lint bench

demo: .venv/.ready
	$(BIN)/boostgate demo

test: .venv/.ready
	tests/install_programs.sh
	$(BIN)/pytest -n 2 --dist loadfile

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
