//! Kubernetes controller that keeps static, OS and rule-based labels on Nodes.
