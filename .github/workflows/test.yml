# The README's two commands, on each system. The tests that need Node, Redis, nginx or Chromium skip where those are
# missing. `.ci/run` is the full check, on Debian.
name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  readme:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}

      - name: Demo
        if: runner.os != 'Windows'
        run: python3 -m venv .venv && .venv/bin/pip install -q . && .venv/bin/callsheet demo
      - name: Tests
        if: runner.os != 'Windows'
        run: python3 -m venv .venv && .venv/bin/pip install -q -e '.[test]' && .venv/bin/pytest

      # These say `python`, because `py` would choose the runner's newest version and not that of the matrix.
      - name: Demo on Windows
        if: runner.os == 'Windows'
        shell: pwsh
        run: python -m venv .venv && .venv\Scripts\pip install -q . && .venv\Scripts\callsheet demo
      - name: Tests on Windows
        if: runner.os == 'Windows'
        shell: pwsh
        run: python -m venv .venv && .venv\Scripts\pip install -q -e '.[test]' && .venv\Scripts\pytest
