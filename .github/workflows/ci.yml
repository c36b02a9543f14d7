name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    # The runner has no GPU: the kernels are compiled and emulated, and their other tests skip.
    container: nvidia/cuda:13.0.0-devel-ubuntu24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
        env:
          PIP_NO_CACHE_DIR: "1" # the runner's disk is small, and torch is large
