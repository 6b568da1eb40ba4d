#!/bin/sh
# Wraps rustc for `cargo xtask fuzz`, and adds coverage counters to our own crates only.
# libFuzzer reads every counter after every input, so counters in all the dependencies would slow it down.
set -eu

case "${CARGO_MANIFEST_DIR:-none}" in
  # Cargo's question about the target's cfg comes with no crate.
  none | */bolero-* | "$QUINTET_CRATES"/testkit)
    exec "$@" --cfg fuzzing --cfg fuzzing_libfuzzer
    ;;
  "$QUINTET_CRATES"/*)
    exec "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
      -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
      -Cllvm-args=-sanitizer-coverage-trace-compares
    ;;
  *)
    exec "$@"
    ;;
esac
