# Written by `cargo xtask generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: eventactivations.applicationconnector.kyma-project.io
spec:
  group: applicationconnector.kyma-project.io
  names:
    kind: EventActivation
    plural: eventactivations
    shortNames:
    - ea
    singular: eventactivation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.sourceId
      name: Source
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lets the Subscriptions of its namespace receive the events of one source.
        properties:
          spec:
            description: The source to open up.
            properties:
              displayName:
                description: A name for people.
                nullable: true
                type: string
              sourceId:
                description: The source, as its events spell it. Case matters.
                maxLength: 1024
                minLength: 1
                nullable: true
                type: string
            type: object
        title: ActivationResource
        type: object
    served: true
    storage: true
