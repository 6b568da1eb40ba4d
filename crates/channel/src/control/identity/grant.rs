//! Who made a grant, and so who must take it back.
//!
//! Each user of a grant that we made carries an annotation, written before the grant is. The last
//! one to give up its annotation revokes. A grant that was there already gets none, and stays.

use reconcile_core::{
    ApiError, Meta,
    runtime::{Cache, Part},
};
use serde_json::json;

use super::User;
use crate::model::storage::broker::BrokerError;

/// The annotation that records a grant. Its value is the Google service account.
pub(super) const GRANTED: &str = "quintet.internal/granted-account";

/// A user's annotation, read from the API server: a cache that lags could leak a grant.
pub(super) struct Record<'a, Spec, Status> {
    cache: &'a Cache<Spec, Status>,
    pub meta: Meta,
}

impl<'a, Spec: Part, Status: Part + Default> Record<'a, Spec, Status> {
    pub(super) async fn read(cache: &'a Cache<Spec, Status>, user: &Meta) -> Result<Self, BrokerError> {
        let live = cache.fetch(&user.key()).await.map_err(|error| from_api(&error))?;
        let live = live.filter(|live| live.meta.uid == user.uid);
        live.map(|live| Self { cache, meta: live.meta })
            .ok_or_else(|| BrokerError::Unavailable("it is gone".to_owned()))
    }

    pub(super) fn account(&self) -> Option<&str> {
        self.meta.annotation(GRANTED)
    }

    pub(super) async fn set(&mut self, account: Option<&str>) -> Result<(), BrokerError> {
        if self.account() != account {
            let patch = json!({ "metadata": { "annotations": { GRANTED: account } } });
            self.meta = self.cache.patch(&self.meta, patch).await.map_err(|error| from_api(&error))?;
        }
        Ok(())
    }
}

fn from_api(error: &ApiError) -> BrokerError {
    BrokerError::Unavailable(error.to_string())
}

/// A namespace, and the address of a Google service account.
type Grant = (String, String);

/// The objects of one kind that carry the annotation.
pub(super) struct Holders<Spec, Status> {
    cache: Cache<Spec, Status>,
    index: reconcile_core::runtime::Index<Grant, Spec, Status>,
}

impl<Spec: Part, Status: Part + Default> Holders<Spec, Status> {
    pub(super) fn new(cache: &Cache<Spec, Status>) -> Self {
        Self { cache: cache.clone(), index: cache.index(|object| held(&object.meta)) }
    }

    /// Whether another user holds the grant. This reads the API server, or two users deleted together could
    /// each leave it to the other.
    pub(super) async fn has_other(&self, user: &User<'_>, grant: &Grant) -> Result<bool, BrokerError> {
        for other in self.index.get(grant).iter().filter(|other| other.meta.uid != user.meta.uid) {
            let live = self.cache.fetch(&other.meta.key()).await.map_err(|error| from_api(&error))?;
            if live.is_some_and(|live| held(&live.meta).as_ref() == Some(grant)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn held(object: &Meta) -> Option<Grant> {
    Some((object.namespace.clone()?, object.annotation(GRANTED)?.to_owned()))
}
