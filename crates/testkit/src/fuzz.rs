//! Fuzz targets that are ordinary tests, so that they reach a crate's private parsers.

#![allow(unexpected_cfgs, reason = "`cargo xtask fuzz` sets `fuzzing`, for this crate alone")]

use std::panic::RefUnwindSafe;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{Result, ensure};

/// Runs a fuzz target, which must be a test in a module named `fuzz`.
///
/// `target` returns `None` for input that the parser refuses, and panics if a property does not hold. Every seed must
/// be accepted. `cargo xtask test` tries only the seeds, whole and cut off at each byte. `cargo xtask fuzz` goes on
/// from them with libFuzzer.
pub fn fuzz(seeds: &[impl AsRef<[u8]>], target: impl Fn(&[u8]) -> Option<()> + RefUnwindSafe) -> Result {
    for seed in seeds.iter().map(AsRef::as_ref) {
        ensure!(target(seed).is_some(), "this seed is refused: {}", seed.escape_ascii());
        for end in 0..seed.len() {
            target(&seed[..end]);
        }
    }
    #[cfg(fuzzing)]
    {
        let corpus = std::path::PathBuf::from(std::env::var("QUINTET_FUZZ_CORPUS")?);
        for (number, seed) in seeds.iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{number}")), seed)?;
        }
        explore(&target);
    }
    Ok(())
}

/// Hands the process over to libFuzzer.
#[cfg(fuzzing)]
fn explore(target: &(impl Fn(&[u8]) -> Option<()> + RefUnwindSafe)) {
    bolero::check!().for_each(|input: &[u8]| {
        target(input);
    });
}

/// Reads a fuzz input as an HTTP message: lines of `name:value`, an empty line, and the body.
pub fn http_message(input: &[u8]) -> Option<(HeaderMap, Bytes)> {
    let (head, body) = input.split_at(input.windows(2).position(|pair| pair == b"\n\n")?);
    let mut headers = HeaderMap::new();
    for line in head.split(|&byte| byte == b'\n') {
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let name = HeaderName::from_bytes(parts.next()?).ok()?;
        headers.try_append(name, HeaderValue::from_bytes(parts.next()?.trim_ascii()).ok()?).ok()?;
    }
    Some((headers, Bytes::copy_from_slice(&body[2..])))
}
