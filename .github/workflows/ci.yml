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
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      # Our own one-node cluster needs root and cgroup v1, so the end-to-end test uses kind.
      QUINTET_E2E_KUBECONFIG: /tmp/kind.kubeconfig
      QUINTET_E2E_LOAD: kind load image-archive
      QUINTET_TOOLS: /tmp/tools
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      # The runner's image has the Google Cloud CLI, but removes its package source.
      - name: Install the Pub/Sub emulator
        run: |
          source=https://packages.cloud.google.com/apt key=/usr/share/keyrings/google-cloud.asc
          sudo curl --fail --silent --show-error --output "$key" "$source/doc/apt-key.gpg"
          echo "deb [signed-by=$key] $source cloud-sdk main" | sudo tee /etc/apt/sources.list.d/google-cloud.list
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends google-cloud-cli-pubsub-emulator
      # The tests take a current NATS from Debian, and this machine has no Debian mirror.
      - run: GOBIN=/tmp/tools go install github.com/nats-io/nats-server/v2@v2.15.1 && mv /tmp/tools/nats-server{,-current}
      # The disk broker's tests mount a small file system in a user namespace, which Ubuntu forbids by default.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: kind create cluster --kubeconfig "$QUINTET_E2E_KUBECONFIG"
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends gunicorn nginx
      - run: bash .ci/run

  # The README's two commands, with the tools installed as CONTRIBUTING.md says.
  arm64:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Install the tools on Linux
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes etcd-server
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          mkdir /tmp/tools && cd /tmp/tools && echo "QUINTET_TOOLS=$PWD" >> "$GITHUB_ENV"
          curl --fail --location --remote-name-all \
            "https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/{kube-apiserver,kube-controller-manager,kubectl}"
          chmod +x kube*
          curl --fail --location https://get.helm.sh/helm-v4.2.0-linux-arm64.tar.gz | tar -xz --strip-components=1
      - name: Install the tools on macOS
        if: runner.os == 'macOS'
        run: |
          brew install etcd helm micromamba nats-server prometheus
          micromamba create --yes --prefix /tmp/tools --channel conda-forge kubernetes-server=1.34 kubernetes-client=1.34
          echo QUINTET_TOOLS=/tmp/tools/bin >> "$GITHUB_ENV"
      - run: cargo xtask demo
      # Without CI, the tests that lack a program are named and left out. The job above runs them.
      - run: env -u CI cargo xtask test
