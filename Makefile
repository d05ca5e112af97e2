# Every target does its own set-up. It needs only Python 3.11+ and make.
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
BIN := .venv/bin
KERNEL_TESTS := tests/tree tests/objectives/test_contract.py tests/metrics/test_contract.py
export MLFLOW_DISABLE_TELEMETRY := true
# The tests start many processes, which should not each parse the package.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test programs kernels signatures wheel test-kernels test-versions lint docs bench

demo: | $(UV)
	$(UV) run --frozen --no-dev boostgate demo

test: programs kernels
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

programs:
	tests/install_programs.sh

kernels: .venv/.ready
	$(BIN)/boostgate compile

# After a kernel was added, or its arguments have changed.
signatures: .venv/.ready
	$(BIN)/python -m tests.runtime.signatures

# A wheel for this version of Python, with the kernels of both CPU levels, in dist/.
wheel: | $(UV)
	BOOSTGATE_LEVELS=v3,v4 $(UV) build --wheel

test-kernels: .venv/.ready
	NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic $(BIN)/pytest -q $(KERNEL_TESTS)

# The manual's examples, in new environments with the lowest and the newest dependencies allowed.
test-versions: test-with-lowest-direct test-with-highest

test-with-%: | $(UV)
	$(UV) venv --quiet --clear .tools/$*
	$(UV) pip install --quiet --python .tools/$* --resolution $* --editable ".[all]" --group examples
	.tools/$*/bin/pytest -q tests/test_docs.py

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual, in site/. A broken link or anchor is an error.
docs: | $(UV)
	rm -rf build/manual && mkdir -p build && cp -R docs build/manual
	cp LICENSE build/manual/LICENSE.txt && sed 's|](docs/|](|g' CHANGELOG.md > build/manual/changelog.md
	sed 's,](docs/,](,g; s,](LICENSE),](LICENSE.txt),; s,](CHANGELOG.md),](changelog.md),' README.md > build/manual/index.md
	UV_PROJECT_ENVIRONMENT=.tools/docs $(UV) run --frozen --only-group docs zensical build --clean --strict

bench: .venv/.ready
	$(UV) sync --frozen --inexact --group bench
	$(BIN)/python -m benchmarks.speed

.venv/.ready: pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --inexact
	touch $@

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
