//! The pace of rollouts: the settings, and which Nodes get a turn next. There is no I/O and no clock here.

mod schedule;
mod settings;
mod window;

pub(crate) use self::{
    schedule::{Budget, Candidate, PendingPods, Schedule, Slot, Wait},
    settings::{InvalidSetting, Settings, has_own_batch, has_unknown_setting},
};
