PYTHON ?= python3

.PHONY: demo test lint docs gpu-check

demo: .venv/installed
	@echo "To activate the environment afterwards: source .venv/bin/activate"
	.venv/bin/artemis-hf quickstart

test: .venv-dev/installed
	.venv-dev/bin/python -m pytest -n auto --maxprocesses 4

lint: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

docs: .venv-dev/installed
	.venv-dev/bin/mkdocs build --strict
	@echo "The manual is at site/index.html"

gpu-check: .venv/installed
	.venv/bin/python benchmarks/gpu_check.py

.venv/installed: EXTRA = demo
.venv-dev/installed: EXTRA = dev
.venv/installed .venv-dev/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -e '.[$(EXTRA)]'
	touch $@
