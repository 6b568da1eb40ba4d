{{- if (.Values.admission).protectNodes }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "nodelabeler.clusterName" . }}
  labels:
    {{- include "nodelabeler.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      # An update of the status can change annotations too.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: kubelet
      expression: "'system:nodes' in request.userInfo.groups"
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: poolRecord
      expression: "'nodepool.openyurt.io/previous-attributes'"
  validations:
    # The last line admits the record of taints that the nodepool chart's policy gives a new Node.
    - message: a kubelet may not set, change or remove the records of the node controllers
      reason: Forbidden
      expression: >-
        [variables.annotations, variables.oldAnnotations].all(annotations, annotations.all(key,
          (key != variables.poolRecord && !('.' + key).contains('.quintet.internal/')) ||
          variables.annotations[?key] == variables.oldAnnotations[?key] ||
          (key == variables.poolRecord && oldObject == null && annotations[key].matches(r'^\{"taints":\[[^\]]+\]\}$'))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "nodelabeler.clusterName" . }}
  labels:
    {{- include "nodelabeler.labels" . | nindent 4 }}
spec:
  policyName: {{ include "nodelabeler.clusterName" . }}
  validationActions: [Deny]
{{- end }}
