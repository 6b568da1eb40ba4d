name: Audit

on:
  schedule:
    - cron: 17 5 * * *
  pull_request:
    paths: [Cargo.lock]

permissions:
  contents: read

jobs:
  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      - run: cargo install --locked cargo-audit
      - run: cargo audit
