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
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: cargo install --locked cargo-audit
      - run: cargo audit
