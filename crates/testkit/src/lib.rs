//! Pinned tools, a real control plane and controller processes for Quintet's tests.
