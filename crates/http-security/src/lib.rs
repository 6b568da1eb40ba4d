//! TLS and ServiceAccount tokens, for the channel's ingress and dispatcher and for the publisher.
//!
//! - A [`ServerCertificate`] takes TLS connections, and follows its files as they rotate.
//! - A [`Verifier`] checks callers' tokens locally, against the keys of their [`Issuer`].
//! - A [`Minter`] requests the tokens to send, and a [`TokenSlot`] keeps one fresh.
//! - [`dns`] keeps one tenant's host name from holding up the look-ups of others.

mod certificate;
pub mod dns;
mod keys;
mod mint;
mod mode;
mod provider;
mod verify;

pub use self::{
    certificate::ServerCertificate,
    keys::Issuer,
    mint::{MintError, Minter, Token, TokenSlot},
    mode::{Authentication, TransportEncryption},
    verify::{Caller, KeyState, Unauthenticated, Verifier},
};
