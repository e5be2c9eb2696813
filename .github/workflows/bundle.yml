name: Bundle

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  bundle:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    env:
      # On Linux, PyTorch's default wheel brings gigabytes of CUDA with it.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python packaging/bootstrap.py bundle
      - run: ${{ runner.os == 'Linux' && 'xvfb-run' || '' }} python packaging/check_bundle.py
      # An archive keeps the links and the permissions that an artifact would lose.
      - run: tar -czf trainreel-${{ runner.os }}.tar.gz -C dist ${{ runner.os == 'macOS' && 'Trainreel.app trainreel/LICENSE trainreel/NOTICE.txt' || 'trainreel' }}
      - uses: actions/upload-artifact@v4
        with:
          name: trainreel-${{ runner.os }}
          path: trainreel-${{ runner.os }}.tar.gz
