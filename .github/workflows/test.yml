name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"] # they resolve different versions of zarr
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python -m pip install --editable ".[test,lint]"
      - if: runner.os == 'Linux' && matrix.python == '3.11'
        run: make lint
      - run: llc-dask run digits --out runs/digits
      # With CI set, tests fail if an object store or a browser is missing. Here they may skip.
      - run: env -u CI python -m pytest --numprocesses 2 --dist loadfile
