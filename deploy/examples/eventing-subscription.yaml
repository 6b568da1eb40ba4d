# Three teams subscribe to the shop's new orders. Two of their namespaces have an EventActivation for the shop,
# and receive them. The third has none, and its Subscription says so.
apiVersion: v1
kind: Namespace
metadata:
  name: billing
---
apiVersion: applicationconnector.kyma-project.io/v1alpha1
kind: EventActivation
metadata:
  name: shop
  namespace: billing
spec:
  sourceId: shop
---
apiVersion: eventing.kyma-project.io/v1alpha1
kind: Subscription
metadata:
  name: orders
  namespace: billing
spec:
  source_id: shop
  event_type: order.created
  event_type_version: v1
  endpoint: http://invoices.billing/orders
---
apiVersion: v1
kind: Namespace
metadata:
  name: shipping
---
apiVersion: applicationconnector.kyma-project.io/v1alpha1
kind: EventActivation
metadata:
  name: shop
  namespace: shipping
spec:
  sourceId: shop
---
apiVersion: eventing.kyma-project.io/v1alpha1
kind: Subscription
metadata:
  name: orders
  namespace: shipping
spec:
  source_id: shop
  event_type: order.created
  event_type_version: v1
  endpoint: http://parcels.shipping/orders
---
apiVersion: v1
kind: Namespace
metadata:
  name: marketing
---
apiVersion: eventing.kyma-project.io/v1alpha1
kind: Subscription
metadata:
  name: orders
  namespace: marketing
spec:
  source_id: shop
  event_type: order.created
  event_type_version: v1
  endpoint: http://campaigns.marketing/orders
