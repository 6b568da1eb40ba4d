# Two teams on one channel controller. docs/security.md explains the policies.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Namespace
metadata: {name: billing}
---
apiVersion: messaging.cloud.google.com/v1beta1
kind: Channel
metadata: {name: orders, namespace: shop}
---
apiVersion: messaging.cloud.google.com/v1beta1
kind: Channel
metadata: {name: invoices, namespace: billing}
---
# What the shop's service answers with goes to billing.
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata: {name: checkout, namespace: shop}
spec:
  channel: {apiVersion: messaging.cloud.google.com/v1beta1, kind: Channel, name: orders}
  subscriber: {uri: "http://checkout.shop"}
  reply:
    ref: {apiVersion: messaging.cloud.google.com/v1beta1, kind: Channel, name: invoices, namespace: billing}
---
apiVersion: eventing.knative.dev/v1alpha1
kind: EventPolicy
metadata: {name: from-billing, namespace: billing}
spec:
  from:
    - sub: "system:serviceaccount:billing:*"
---
apiVersion: eventing.knative.dev/v1alpha1
kind: EventPolicy
metadata: {name: from-shop, namespace: billing}
spec:
  to:
    - ref: {apiVersion: messaging.cloud.google.com/v1beta1, kind: Channel, name: invoices}
  from:
    - ref: {apiVersion: messaging.knative.dev/v1, kind: Subscription, name: checkout, namespace: shop}
  filters:
    - exact: {type: invoice.requested}
