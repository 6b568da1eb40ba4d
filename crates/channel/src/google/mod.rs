//! What the Pub/Sub broker and workload identity share: settings, credentials and calls to Google.
//!
//! ```text
//! GoogleAccess --principal--> Principal --Keyring--> Credential --renewed by--> Issuer
//! ```

mod args;
pub(crate) mod call;
mod credential;
mod exchange;
mod issuer;
mod key;
mod leftovers;
mod pool;
mod principal;
mod recent;

pub(crate) use self::{
    args::GoogleArgs,
    credential::{Credential, Keyring},
    leftovers::{Leftover, Leftovers},
    pool::Pool,
    principal::{Account, Principal},
    recent::Recent,
};
