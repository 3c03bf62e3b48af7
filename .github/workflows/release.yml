# Builds what people install without a compiler, and keeps it as the run's artifacts.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          # A binary needs a glibc as new as its builder's.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15, target: x86_64-apple-darwin, python: x64 }
          - { runner: windows-2022, target: x86_64-pc-windows-msvc }
    env:
      TARGET: ${{ matrix.target }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          architecture: ${{ matrix.python }}
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET" && rustup default 1.95
      - name: Build the binary
        run: |
          cargo install --locked --path crates/cli --features sql --target "$TARGET" --target-dir target --root binary
          cp LICENSE README.md binary/bin
          mkdir archive && tar -czf "archive/lakecull-$TARGET.tar.gz" -C binary/bin .
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --locked --features extension,sql --out wheels
      - name: Try both outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          python -m pip install --no-index --find-links "$GITHUB_WORKSPACE/wheels" lakecull
          printf 'id\n1\n2\n3\n' >rows.csv
          "$GITHUB_WORKSPACE/binary/bin/lakecull" append ducklake:sqlite:lake.sqlite t --from rows.csv --create
          lakecull delete ducklake:sqlite:lake.sqlite t --where 'id = 1'
          python - <<'END'
          import lakecull

          lake = lakecull.connect("ducklake:sqlite:lake.sqlite")
          assert lake.sql("DELETE FROM t WHERE id = 2").rows_deleted == 1
          assert lake.table("copy").append(lake.sql("SELECT * FROM t"), create=True).rows_inserted == 1
          END
      - uses: actions/upload-artifact@v4
        with:
          name: lakecull-${{ matrix.target }}
          path: |
            archive/*
            wheels/*
          if-no-files-found: error

  source:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out wheels
      - uses: actions/upload-artifact@v4
        with:
          name: lakecull-source
          path: wheels/*
          if-no-files-found: error
