# Written by `cargo xtask generate`; do not edit.
apiVersion: v2
name: nodepool
description: Kubernetes controller that keeps a NodePool's labels, annotations and taints on its members
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
