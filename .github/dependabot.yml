version: 2
updates:
  - package-ecosystem: cargo
    directory: /
    schedule: {interval: weekly}
    groups:
      # Each of these moves as one.
      kubernetes: {patterns: ["kube*", k8s-openapi]}
      telemetry: {patterns: ["opentelemetry*", tracing-opentelemetry]}
      google: {patterns: ["google-cloud-*"]}
      others: {update-types: [minor, patch]}
  - package-ecosystem: github-actions
    directory: /
    schedule: {interval: monthly}
