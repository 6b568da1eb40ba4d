# Durable channels on one volume, with nothing else installed. For the event bus, also set bindSubscriptions.
broker: disk

disk:
  # From the cluster's default StorageClass. All channels together may hold about two fifths of it.
  size: 10Gi

# The memory covers all that the dispatcher can hold during an outage, and the broker's caches.
resources:
  requests:
    memory: 256Mi
