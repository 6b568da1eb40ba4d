//! Kubernetes controller that keeps a NodePool's labels, annotations and taints on its members.
