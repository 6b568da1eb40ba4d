//! Staged rollouts of `NoExecute` taints. There is no I/O and no clock here.

mod batch;
mod settings;

pub(crate) use self::{
    batch::{Step, WaitingNode, next_step},
    settings::{InvalidSetting, Settings},
};
