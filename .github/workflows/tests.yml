name: Tests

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
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Software OpenGL
        if: runner.os == 'Windows'
        uses: pyvista/setup-headless-display-action@v3
      - name: Tests, linters and the docs site
        if: runner.os == 'Linux'
        run: .ci/run
      - name: Tests
        if: runner.os != 'Linux'
        run: python run.py test
      - name: Keep the docs site
        if: runner.os == 'Linux'
        uses: actions/upload-artifact@v4
        with:
          name: docs
          path: build/site
