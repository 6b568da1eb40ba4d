//! What the Pub/Sub broker and workload identity share: settings, credentials and calls to Google.
//!
//! ```text
//! GoogleAccess --principal--> Principal --CredentialCache--> Credential --renewed by--> Issuer
//! ```

mod args;
pub(crate) mod call;
mod credential;
mod exchange;
mod issuer;
mod key;
mod pool;
mod principal;
mod project;

pub(crate) use self::{
    args::GoogleArgs,
    credential::{Credential, CredentialCache},
    pool::Pool,
    principal::{Account, Principal},
};
