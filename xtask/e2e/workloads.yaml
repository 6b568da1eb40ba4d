# What the event bus is tested with: a broker, and one pod that both produces and subscribes.
apiVersion: v1
kind: Namespace
metadata: {name: e2e}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: workload, namespace: e2e}
---
apiVersion: v1
kind: Pod
metadata: {name: nats, namespace: e2e, labels: {app: nats}}
spec:
  serviceAccountName: workload
  containers:
    - name: nats
      image: localhost/quintet/nats-server:e2e
      args: [--jetstream, --store_dir=/data]
      readinessProbe: {tcpSocket: {port: 4222}, periodSeconds: 1}
      volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: nats, namespace: e2e}
spec:
  selector: {app: nats}
  ports: [{port: 4222}]
---
apiVersion: v1
kind: Pod
metadata: {name: probe, namespace: e2e, labels: {app: probe}}
spec:
  serviceAccountName: workload
  containers:
    - name: probe
      image: localhost/quintet/event-probe:e2e
      args: [serve]
      readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: probe, namespace: e2e}
spec:
  selector: {app: probe}
  ports: [{port: 80, targetPort: 8080}]
