# A stand-in for the CRD of Kyma's eventing module: one version, with its defaults and required fields, and without
# observedGeneration.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subscriptions.eventing.kyma-project.io
spec:
  group: eventing.kyma-project.io
  scope: Namespaced
  names: {kind: Subscription, plural: subscriptions}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [sink, source, types]
              properties:
                config: {type: object, additionalProperties: {type: string}, default: {maxInFlightMessages: "10"}}
                id: {type: string}
                sink: {type: string}
                source: {type: string}
                typeMatching: {type: string, default: standard}
                types: {type: array, items: {type: string}}
            status:
              type: object
              required: [ready, types]
              properties:
                ready: {type: boolean}
                types: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                backend: {type: object, x-kubernetes-preserve-unknown-fields: true}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
