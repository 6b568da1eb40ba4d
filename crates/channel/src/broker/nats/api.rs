//! JetStream's API: the names that we use in it, and what its errors mean.

use std::fmt::Display;

use async_nats::jetstream::{self, ErrorCode};
use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

use crate::model::storage::broker::{BrokerError, BrokerTopic};

pub(super) const STREAM_PREFIX: &str = "quintet-";

/// The hash that stands for a topic in NATS. An id is a tenant's text, and must not be able to name another
/// namespace's stream.
fn digest(topic: &BrokerTopic) -> String {
    HEXLOWER.encode(
        &Sha256::new().chain_update(&topic.namespace).chain_update("/").chain_update(&topic.id).finalize()[..12],
    )
}

pub(super) fn stream_name(topic: &BrokerTopic) -> String {
    format!("{STREAM_PREFIX}{}", digest(topic))
}

pub(super) fn subject(topic: &BrokerTopic) -> String {
    format!("quintet.{}.{}", topic.namespace, digest(topic))
}

/// Classes an error that JetStream answered with.
pub(super) fn refused(error: &jetstream::Error) -> BrokerError {
    match error.error_code() {
        ErrorCode::STREAM_NOT_FOUND => BrokerError::TopicMissing,
        ErrorCode::CONSUMER_NOT_FOUND => BrokerError::SubscriptionMissing,
        ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM | ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM => BrokerError::TooLarge,
        // A failing disk has the same code.
        ErrorCode::STREAM_STORE_FAILED if error.to_string().contains("maximum") => BrokerError::Full,
        ErrorCode::CLUSTER_NOT_AVAILABLE
        | ErrorCode::CLUSTER_NOT_LEADER
        | ErrorCode::STREAM_OFFLINE
        | ErrorCode::CONSUMER_OFFLINE => unavailable(error),
        _ => BrokerError::Refused(format!("NATS refused: {error}")),
    }
}

/// Reports a missing stream as a missing subscription, since a consumer is deleted with its stream.
pub(super) fn unsubscribed(error: BrokerError) -> BrokerError {
    if error == BrokerError::TopicMissing { BrokerError::SubscriptionMissing } else { error }
}

pub(super) fn unavailable(cause: impl Display) -> BrokerError {
    BrokerError::Unavailable(format!("NATS is unavailable: {cause}"))
}
