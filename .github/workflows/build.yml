name: build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Build the archives and bundles
        run: |
          make dist GOARCH=arm64
          make dist GOARCH=amd64
      - uses: actions/upload-artifact@v4
        with:
          name: archive-linux
          path: dist/sandbox-mcp-*
      - name: Pack BusyBox for the Macs, which have no apt
        run: |
          sudo apt-get -q update
          sudo apt-get -q -y install busybox-static
          mkdir -p rootfs/bin guest
          cp "$(command -v busybox)" rootfs/bin/busybox
          for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "rootfs/bin/$applet"; done
          tar -C rootfs --owner=0 --group=0 -cf guest/busybox.tar .
      - uses: actions/upload-artifact@v4
        with:
          name: guest
          path: guest

  # The tests make their images from the machine's Debian mirror, so they run in Debian.
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Run .ci/run
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          docker run --rm --init --privileged -v "$PWD:/src" -v /tmp -w /src -e GOFLAGS=-buildvcs=false golang:1.26-bookworm bash .ci/run

  macos:
    needs: linux
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: macos-15, vms: false } # Apple silicon runners cannot start VMs
          - { runner: macos-15-intel, vms: true }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Build and sign
        run: |
          make dist
          codesign --display --entitlements - bin/release/sandbox-mcp | grep com.apple.security.virtualization
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.runner }}
          path: dist/sandbox-mcp-*
      - if: matrix.vms
        uses: actions/download-artifact@v4
        with:
          name: guest
          path: ${{ runner.temp }}/guest
      - if: matrix.vms
        name: Run the conformance suite
        run: make test-vz
        env:
          VMTEST_FILES: ${{ runner.temp }}/guest

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [linux, checks, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: archive-*
          merge-multiple: true
      - name: Attach them to the release
        run: |
          sha256sum sandbox-mcp-* >SHA256SUMS
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --generate-notes
          gh release upload "$GITHUB_REF_NAME" --clobber sandbox-mcp-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
