# In place of Kyma's eventing module. Install it into kyma-system, together with the values for a kind of channel.

# Today's Kyma has no EventActivations.
activateAll: true

publisher:
  # Producers expect 204 from /publish.
  noContent: true
  service:
    name: eventing-publisher-proxy
    port: 80

delivery:
  # Kyma gives an event up after about 50 minutes. These retries span about 68.
  retry: 12
