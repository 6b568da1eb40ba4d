# Written by `cargo xtask generate`; do not edit.
apiVersion: v2
name: partitionset
description: Kubernetes controller that groups Shards by label dimensions into Partitions
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
