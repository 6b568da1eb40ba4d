//! Kubernetes controller that groups Shards by label dimensions into Partitions.
