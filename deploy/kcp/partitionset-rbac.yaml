# The rights of `partitionset --all-workspaces`. Apply this in kcp's root workspace, with the user of
# the controller's kubeconfig in place of `partitionset` in both lists of subjects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quintet-partitionset
rules:
  # The sets and Partitions of every workspace, through the export's virtual workspace.
  - apiGroups: [apis.kcp.io]
    resources: [apiexports/content]
    resourceNames: [topology.kcp.io]
    verbs: [get, list, watch, create, patch, delete]
  # The slice that lists the shards' URLs.
  - apiGroups: [apis.kcp.io]
    resources: [apiexportendpointslices]
    verbs: [get, list, watch]
  - apiGroups: [core.kcp.io]
    resources: [shards]
    verbs: [list, watch]
  # Entry to the root workspace.
  - nonResourceURLs: [/]
    verbs: [access]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quintet-partitionset
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quintet-partitionset}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: partitionset}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: quintet-partitionset
  # The chart's workspace.leaseNamespace.
  namespace: default
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch]
  # Events about the root workspace's own sets.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: quintet-partitionset
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: quintet-partitionset}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: partitionset}
