# Three teams subscribe to the shop's new orders. Two of their namespaces have an EventActivation for the shop,
# and receive them. The third has none, and its Subscription says so. With activateAll, none is needed.
# The shop's ServiceAccount must be listed in the chart's security.publishers.shop.
apiVersion: v1
kind: Namespace
metadata:
  name: billing
---
apiVersion: v1
kind: Service
metadata:
  name: invoices
  namespace: billing
spec:
  selector:
    app: invoices
  ports:
    - port: 8080
---
apiVersion: applicationconnector.kyma-project.io/v1alpha1
kind: EventActivation
metadata:
  name: shop
  namespace: billing
spec:
  sourceId: shop
---
apiVersion: eventing.kyma-project.io/v1alpha2
kind: Subscription
metadata:
  name: orders
  namespace: billing
spec:
  source: shop
  types:
    - order.created.v1
  sink: http://invoices.billing.svc.cluster.local:8080/orders
---
apiVersion: v1
kind: Namespace
metadata:
  name: shipping
---
apiVersion: v1
kind: Service
metadata:
  name: parcels
  namespace: shipping
spec:
  selector:
    app: parcels
  ports:
    - port: 8080
---
apiVersion: applicationconnector.kyma-project.io/v1alpha1
kind: EventActivation
metadata:
  name: shop
  namespace: shipping
spec:
  sourceId: shop
---
apiVersion: eventing.kyma-project.io/v1alpha2
kind: Subscription
metadata:
  name: orders
  namespace: shipping
spec:
  source: shop
  types:
    - order.created.v1
  sink: http://parcels.shipping.svc.cluster.local:8080/orders
---
apiVersion: v1
kind: Namespace
metadata:
  name: marketing
---
apiVersion: v1
kind: Service
metadata:
  name: campaigns
  namespace: marketing
spec:
  selector:
    app: campaigns
  ports:
    - port: 8080
---
apiVersion: eventing.kyma-project.io/v1alpha2
kind: Subscription
metadata:
  name: orders
  namespace: marketing
spec:
  source: shop
  types:
    - order.created.v1
  sink: http://campaigns.marketing.svc.cluster.local:8080/orders
