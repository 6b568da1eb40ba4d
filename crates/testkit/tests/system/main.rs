//! What spans controllers: their charts, their docs, their monitoring, and how they get along.

mod charts;
mod conflicts;
mod connections;
mod docs;
mod monitoring;
mod node_controllers;
mod throttling;

const CONTROLLERS: [&str; 5] = ["nodelabeler", "nodepool", "partitionset", "channel", "eventing-subscription"];
