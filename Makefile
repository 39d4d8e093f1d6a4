PYTHON ?= python3
WORKERS ?= 2
INSTALL := -m pip install --quiet --no-compile

# The installs skip compiling; without cached bytecode every import would repeat it.
unexport PYTHONDONTWRITEBYTECODE

# The workers share the cores, and each takes whole files so that their fixtures are built once.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PYTEST := -m pytest --quiet --numprocesses=$(WORKERS) --dist=loadfile
PASSED := .venv-test/passed.txt
# The tests that lean hardest on the core's dependencies.
MINIMUM_TESTS := $(addprefix tests/,cli evaluation formats graft io lexicon math tables vectors \
	recipes/test_gain.py test_package.py)

.PHONY: demo test test-all test-minimum lint docs wheel-check

demo: .venv-demo/installed
	.venv-demo/bin/wordgraft demo

test: .venv-test/installed
	$(ONE_THREAD) .venv-test/bin/python $(PYTEST) --core --record-passed=$(PASSED)

test-all: test .venv/installed
	$(ONE_THREAD) .venv/bin/python $(PYTEST) --no-skips --except-passed=$(PASSED)

test-minimum: .venv-minimum/installed
	$(ONE_THREAD) .venv-minimum/bin/python $(PYTEST) --core $(MINIMUM_TESTS)

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv-docs/installed
	.venv-docs/bin/mkdocs build --strict

wheel-check:
	$(PYTHON) scripts/check_install.py

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable .
	touch $@

.venv-test/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --editable ".[test,plot]"
	touch $@

.venv-minimum/installed: pyproject.toml scripts/minimum_versions.py
	$(PYTHON) -m venv $(@D)
	$(PYTHON) scripts/minimum_versions.py > $(@D)/pins.txt
	$(@D)/bin/python $(INSTALL) --editable ".[test]" --requirement $(@D)/pins.txt
	touch $@

.venv-docs/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --editable ".[docs]"
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --editable ".[dev]"
	touch $@
