//! Kubernetes event bus that turns Subscriptions to an event type into Knative channels and Subscriptions.
