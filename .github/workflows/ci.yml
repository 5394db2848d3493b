name: CI

on:
  push:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  short:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    # The checks need Debian, and root for their namespaces.
    container: { image: "rust:1-bookworm", options: --privileged }
    steps:
      - uses: actions/checkout@v4
        with: { fetch-depth: 0 } # The interfaces are compared with the released commit.
      - run: git config --global --add safe.directory "$PWD" && rustup component add clippy rustfmt
      - run: .ci/run

  long:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 180
    container: { image: "rust:1-bookworm", options: --privileged }
    steps:
      - uses: actions/checkout@v4
        with: { fetch-depth: 0 }
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run --long
