//! Labels that several series have in common.

use std::fmt;

use internment::ArcIntern;
use prometheus_client::encoding::{EncodeLabelSet, LabelSetEncoder};
use reconcile_core::runtime::Labels;

/// The labels of a subscriber or a topic. Each has many series, and the process holds their labels once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SharedLabels(ArcIntern<Labels>);

impl SharedLabels {
    pub(crate) fn to_labels(&self) -> Labels {
        Labels::clone(&self.0)
    }
}

impl From<Labels> for SharedLabels {
    fn from(labels: Labels) -> Self {
        Self(labels.into())
    }
}

impl EncodeLabelSet for SharedLabels {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        self.0.encode(encoder)
    }
}
