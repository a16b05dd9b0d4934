name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  UV_TORCH_BACKEND: cpu  # a runner has no GPU, and too little disk for CUDA's libraries

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, python: "3.11"}
          - {os: ubuntu-latest, python: "3.13"}
          - {os: macos-latest, python: "3.12"}
          - {os: windows-latest, python: "3.11"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      ACCELERATE_USE_CPU: "1"  # macOS runners announce an MPS device that cannot allocate memory
      PYTHONUTF8: "1"  # for the tests' own files; the package names its encodings
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install uv
      - run: uv pip install --system --editable '.[test]'
      - run: python -m pytest -n auto --maxprocesses 3

  versions:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {check: lowest, python: "3.11"}
          - {check: colab, python: "3.12"}
          - {check: space, python: "3.12"}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install uv
      - run: .ci/versions ${{ matrix.check }} -n auto

  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install uv
      - run: uv pip install --system --editable '.[dev]'
      - run: ruff check . && ruff format --check . && mypy && lint-imports
      - run: mkdocs build --strict
      - run: env -u UV_TORCH_BACKEND .ci/versions resolve
