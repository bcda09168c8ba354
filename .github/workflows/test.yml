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
        os: [windows-latest, ubuntu-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[test]"
      # The outside judges are pinned to Debian's builds, so .ci/run is what runs those.
      - run: python -m pytest -n auto -m "not judge"
      - run: sdkverify pack testdata/sdk --rules hip-ep
      - run: sdkverify pack testdata/app --from testdata/sdk --shrink --split family --archive zip
