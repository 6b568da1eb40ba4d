//! Which object stands for what on a broker, and under which names.

pub(crate) mod backlogs;
pub(crate) mod broker;
pub(crate) mod broker_id;
pub(crate) mod child;
pub(crate) mod parked;
pub(crate) mod placement;
pub(crate) mod size;
