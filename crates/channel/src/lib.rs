//! Knative channel that carries CloudEvents over JetStream or memory.
