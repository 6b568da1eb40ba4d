{{- if (.Values.admission).protectNodes }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "nodepool.clusterName" . }}
  labels:
    {{- include "nodepool.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      # An update of the status can change labels and annotations too.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: kubelet
      expression: "'system:nodes' in request.userInfo.groups"
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: recordKey
      expression: "'nodepool.openyurt.io/previous-attributes'"
    {{- if .Values.admission.taintAtRegistration }}
    # The mutating policy has run by now. Its record lists nothing but taints that the new Node has.
    - name: isRegistrationRecord
      expression: >-
        oldObject == null &&
        variables.annotations[variables.recordKey].matches(r'^\{"taints":\[[^\]]+\]\}$') &&
        variables.annotations[variables.recordKey].substring(10).findAll(r'\{[^}]*\}').all(entry,
          object.spec.?taints.orValue([]).exists(t, !t.key.startsWith('node.kubernetes.io/') &&
            entry == '{"key":"' + t.key + '","value":"' + t.?value.orValue('') + '","effect":"' + t.effect + '"}'))
    {{- else }}
    - name: isRegistrationRecord
      expression: "false"
    {{- end }}
  validations:
    - message: a kubelet may name its NodePool when it registers, and may not change it afterwards
      reason: Forbidden
      expression: >-
        oldObject == null ||
        ['apps.openyurt.io/nodepool', 'apps.openyurt.io/desired-nodepool'].all(key,
          object.metadata.?labels[?key].orValue('') == oldObject.metadata.?labels[?key].orValue(''))
    - message: a kubelet may not set, change or remove the records of the node controllers
      reason: Forbidden
      expression: >-
        [variables.annotations, variables.oldAnnotations].all(annotations, annotations.all(key,
          (key != variables.recordKey && !('.' + key).contains('.quintet.internal/')) ||
          variables.annotations[?key] == variables.oldAnnotations[?key] ||
          (key == variables.recordKey && variables.isRegistrationRecord)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "nodepool.clusterName" . }}
  labels:
    {{- include "nodepool.labels" . | nindent 4 }}
spec:
  policyName: {{ include "nodepool.clusterName" . }}
  validationActions: [Deny]
{{- end }}
