# Written by `cargo xtask generate`; do not edit.
apiVersion: v2
name: channel
description: Knative channel that carries CloudEvents over Pub/Sub, JetStream, a local disk or memory
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
