name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    # The extended tests install Debian 12's packages, and make network namespaces.
    container:
      image: buildpack-deps:bookworm
      options: --privileged --init
    timeout-minutes: 30
    steps:
      - name: Let users other than root make namespaces, which Ubuntu's kernel forbids
        run: echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - name: Install Python
        run: apt-get update && apt-get install --yes python3-venv
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-go@v7
        with:
          go-version: "1.26"
          cache: false
      - uses: mamba-org/setup-micromamba@v3
      - name: Lint and test
        run: .ci/run
