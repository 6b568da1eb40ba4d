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
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - run: sudo apt-get update && sudo apt-get install --yes google-cloud-cli-pubsub-emulator
      # The tests take a current NATS from Debian, and this machine has no Debian mirror.
      - run: GOBIN=/tmp/tools go install github.com/nats-io/nats-server/v2@v2.15.1 && mv /tmp/tools/nats-server{,-current}
      - run: kind create cluster --kubeconfig "$QUINTET_E2E_KUBECONFIG"
      - run: bash .ci/run
