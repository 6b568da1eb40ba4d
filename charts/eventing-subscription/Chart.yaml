# Written by `cargo xtask generate`; do not edit.
apiVersion: v2
name: eventing-subscription
description: Kubernetes event bus that turns Subscriptions to an event type into Knative channels and Subscriptions
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
