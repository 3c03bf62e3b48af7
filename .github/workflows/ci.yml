name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  workspace:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
      - run: cargo fetch --locked
      - run: cargo xtask lint
      - run: cargo test --workspace
      - run: cargo run -p lakecull --example quickstart
      - run: cargo run --example datafusion --all-features
      - run: cargo xtask cluster
      - run: cargo xtask features s3 gcs azure sql cluster

  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
      - run: cargo xtask install --all-features
      - run: cargo xtask wheel

  backend:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        backend: [sqlite, postgres, mysql, duckdb, iceberg]
    env:
      BACKEND: ${{ matrix.backend }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
      - run: cargo xtask features "$BACKEND"
      - run: cargo xtask conformance --backend "$BACKEND" --only-ignored
      - run: cargo xtask interop --backend "$BACKEND"
      - run: cargo xtask differential --backend "$BACKEND" --seed 1 --runs 100000 --seconds 60
        if: matrix.backend == 'sqlite' || matrix.backend == 'postgres'
      - run: cargo xtask stress --backend "$BACKEND" --short
        if: matrix.backend != 'iceberg' && matrix.backend != 'duckdb'
