//! What spans controllers: their charts, their docs, their monitoring, and how they get along.

mod charts;
mod docs;
mod monitoring;
mod node_controllers;

const CONTROLLERS: [&str; 5] = ["nodelabeler", "nodepool", "partitionset", "channel", "eventing-subscription"];
