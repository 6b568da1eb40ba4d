//! The two switches of a server that takes events.

use clap::ValueEnum;

/// Whether callers must show a token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Authentication {
    /// Everyone may send.
    Off,
    /// Everyone may send, and those who would be refused are counted and logged.
    Audit,
    /// Only callers that are allowed may send.
    #[default]
    Required,
}

/// Which of the two ports take events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum TransportEncryption {
    /// Only the plain port.
    #[default]
    Disabled,
    /// Both ports.
    Permissive,
    /// Only the TLS port.
    Strict,
}

impl TransportEncryption {
    /// Whether the TLS port, or else the plain one, takes events.
    pub fn allows(self, is_tls: bool) -> bool {
        self != if is_tls { Self::Disabled } else { Self::Strict }
    }
}
