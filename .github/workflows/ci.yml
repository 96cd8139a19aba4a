name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.14", stage: lint }
          - { python: "3.14", stage: test }
          - { python: "3.15", stage: package }
    # The oracles are built from Debian's packages.
    container: python:${{ matrix.python }}-bookworm
    steps:
      - uses: actions/checkout@v6
      - run: bash .ci/run ${{ matrix.stage }}
