name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-22.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/setup-go@v7
        with:
          go-version: "1.26"
          cache: false
      - uses: mamba-org/setup-micromamba@v3
      - name: Lint and test
        run: sudo env "PATH=$PATH" CI=true .ci/run
