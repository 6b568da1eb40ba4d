# In place of Kyma's eventing module. Install it into kyma-system, together with the values for a kind of channel.

# Today's Kyma has no EventActivations.
activateAll: true

publisher:
  # Producers expect 204 from /publish.
  noContent: true
  service:
    name: eventing-publisher-proxy
    port: 80

security:
  # Kyma's producers send no token, so any pod that can reach the publisher can publish as any source. The channels
  # behind it stay closed. Once the producers have tokens, set audit and then required.
  authentication: "off"
