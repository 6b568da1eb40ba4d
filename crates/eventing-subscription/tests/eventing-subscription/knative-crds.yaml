# Stand-ins for Knative's CRDs. The rules enforce what Knative's webhook would.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: channels.messaging.knative.dev
spec:
  group: messaging.knative.dev
  scope: Namespaced
  names: {kind: Channel, plural: channels}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations: [{rule: self == oldSelf, message: the spec is immutable}]
              properties:
                channelTemplate: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subscriptions.messaging.knative.dev
spec:
  group: messaging.knative.dev
  scope: Namespaced
  names: {kind: Subscription, plural: subscriptions}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [channel, subscriber]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                channel:
                  type: object
                  x-kubernetes-validations: [{rule: self == oldSelf, message: the channel is immutable}]
                  properties: {apiVersion: {type: string}, kind: {type: string}, name: {type: string}}
                subscriber:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties: {uri: {type: string, minLength: 1}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
