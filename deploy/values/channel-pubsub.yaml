# Durable channels on Google Pub/Sub, with two replicas that share the work. See docs/channel-pubsub.md.
broker: pubsub
replicaCount: 2

pubsub:
  project: my-project
  # Channels here act as the key in their Secret, by default `key.json` of `google-cloud-key`.
  secretNamespaces: [default]
  # Channels here may name these accounts in `spec.googleServiceAccount`.
  workloadIdentity:
    provider: projects/my-project/locations/europe-west1/clusters/my-cluster
    accounts:
      default: [orders@my-project.iam.gserviceaccount.com]

podDisruptionBudget:
  enabled: true
