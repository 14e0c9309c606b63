name: Test and build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test-linux:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    timeout-minutes: 90
    env:
      RADEONCHAT_BUILD_CACHE: /tmp/radeonchat-build
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - uses: actions/cache@v4
        with:
          path: |
            /tmp/radeonchat-build/*/vulkan-engine*
            /tmp/radeonchat-build/smol
          key: tests-${{ hashFiles('packaging/build_engine.py', 'src/radeonchat/engines/cmake_flags.toml', 'src/radeonchat/base/program.py') }}
      - run: bash .ci/run

  test-windows:
    runs-on: windows-2022
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python start.py --test

  upstream-wheels:
    if: github.event_name != 'pull_request'
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, windows-2022]
        backend: [cpu, vulkan, rocm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python packaging/venv_engine.py bindings
      - run: python -m pip install .
      - name: Check the wheel's hash, imports, targets and mtmd
        run: python packaging/check_release.py wheels ${{ matrix.backend }}

  build:
    if: startsWith(github.ref, 'refs/tags/v') || github.event_name == 'workflow_dispatch'
    needs: [test-linux, test-windows]
    runs-on: ubuntu-24.04
    # Debian 12 sets the oldest glibc that the Linux files run on, and has the MinGW and Wine that the scripts expect.
    container: python:3.11-bookworm
    timeout-minutes: 120
    strategy:
      matrix:
        system: [linux, windows]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - name: Fetch appimagetool
        if: matrix.system == 'linux'
        run: |
          curl -fsSL -o /usr/local/bin/appimagetool https://github.com/AppImage/appimagetool/releases/download/1.9.1/appimagetool-x86_64.AppImage
          curl -fsSL -o /opt/appimage-runtime https://github.com/AppImage/type2-runtime/releases/download/20251108/runtime-x86_64
          sha256sum --check <<'SUMS'
          ed4ce84f0d9caff66f50bcca6ff6f35aae54ce8135408b3fa33abfc3cb384eb0  /usr/local/bin/appimagetool
          2fca8b443c92510f1483a883f60061ad09b46b978b2631c807cd873a47ec260d  /opt/appimage-runtime
          SUMS
          chmod +x /usr/local/bin/appimagetool
          echo APPIMAGE_RUNTIME=/opt/appimage-runtime >>"$GITHUB_ENV"
      - run: python3 packaging/build_${{ matrix.system }}.py
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: |
            dist/*
            !dist/SHA256SUMS

  try-on-windows:
    needs: build
    runs-on: windows-2022
    timeout-minutes: 20
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: windows
      - name: Install, and ask a question
        run: |
          Start-Process -Wait -FilePath (Get-Item *-setup.exe).FullName -ArgumentList /S
          $app = "$env:LOCALAPPDATA\Programs\RadeonChat\radeonchat.exe"
          $model = (& $app pull HuggingFaceTB/SmolLM2-135M-Instruct --json | ConvertFrom-Json).path
          $answer = & $app ask $model "What is the capital of France?" --temperature 0 | Out-String
          if ($answer -notmatch "Paris") { throw "Unexpected answer: $answer" }

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [build, try-on-windows]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release, with checksums
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- [Rr]adeon* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- *
