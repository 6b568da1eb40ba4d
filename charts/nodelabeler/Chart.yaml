# Written by `cargo xtask generate`; do not edit.
apiVersion: v2
name: nodelabeler
description: Kubernetes controller that keeps static, OS and rule-based labels on Nodes
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
