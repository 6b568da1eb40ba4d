# Written by `cargo xtask generate`; do not edit.
apiVersion: v2
name: nodepool
description: Kubernetes controller that keeps a NodePool's labels, annotations and taints on its members
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
