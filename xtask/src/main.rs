//! Quintet's development tasks.
fn main() {}
