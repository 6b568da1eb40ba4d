//! What all reconcilers share.

use std::{sync::Arc, time::Duration};

use reconcile_core::{Key, runtime::KeyedLock};

use super::{identity::Identities, resolver::Resolver, watches::Watches};
use crate::state::State;

pub(super) struct Context {
    pub state: Arc<State>,
    pub identities: Identities,
    pub resolver: Resolver,
    pub watches: Watches,
    /// Keeps the two reconcilers that write a Channel from outdating each other's patches. This only saves refused
    /// writes: the resource versions are what keeps them correct.
    pub channel_locks: KeyedLock<Key>,
    pub backlog_grace: Duration,
}
