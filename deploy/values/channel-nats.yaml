# Durable channels on NATS JetStream, with two replicas that share the work.
# The URL is that of NATS's own chart, installed as `nats` in the namespace `nats` with JetStream on.
broker: nats
replicaCount: 2

nats:
  url: nats://nats.nats:4222
  stream:
    # One server can lose its last two minutes with its machine. On a NATS cluster, use 3.
    replicas: 1
    # The most that one channel may hold. The file store must have room for those that fill at once.
    maxSize: 256Mi

podDisruptionBudget:
  enabled: true
