name: Set up
description: Installs Rust, Python and the programs that the chores start
runs:
  using: composite
  steps:
    - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      shell: bash
    - uses: Swatinem/rust-cache@v2
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - uses: mamba-org/setup-micromamba@v2
    - run: |
        .ci/install "$RUNNER_TEMP/lakecull"
        echo "$RUNNER_TEMP/lakecull/tools/bin" >>"$GITHUB_PATH"
      shell: bash -el {0}
