{{- $apiVersion := include "nodepool.mutatingPolicyVersion" . }}
{{- if and (.Values.admission).taintAtRegistration $apiVersion }}
{{- /* OpenYurt's CRD has v1beta2 from 1.7 on. */}}
{{- $hasV1beta2 := or .Values.crds.enabled (.Capabilities.APIVersions.Has "apps.openyurt.io/v1beta2/NodePool") }}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "nodepool.clusterName" . }}
  labels:
    {{- include "nodepool.labels" . | nindent 4 }}
spec:
  # A Node must be able to register whatever is wrong with a pool. The controller then sets the taints.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: apps.openyurt.io/{{ $hasV1beta2 | ternary "v1beta2" "v1beta1" }}, kind: NodePool}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [nodes]}
  matchConditions:
    - name: member
      expression: params != null && object.metadata.?labels[?'apps.openyurt.io/nodepool'].orValue('') == params.metadata.name
    # A Node that is restored from a backup comes with its record, and has started already.
    - name: not-restored
      expression: >-
        'system:nodes' in request.userInfo.groups ||
        !object.metadata.?annotations[?'nodepool.openyurt.io/previous-attributes'].hasValue()
  variables:
    - name: keys
      expression: params.metadata.?annotations[?'quintet.internal/set-once-taints'].orValue('').findAll(r'[^,\s]+')
    # OpenYurt's CRD checks no taint, and a malformed one would make the Node invalid.
    - name: listed
      expression: >-
        params.?spec.?taints.orValue([]).filter(t, t.key in variables.keys &&
          t.effect in ['NoSchedule', 'PreferNoSchedule', 'NoExecute'] &&
          !format.qualifiedName().validate(t.key).hasValue() &&
          !format.labelValue().validate(t.?value.orValue('')).hasValue())
    - name: ids
      expression: variables.listed.map(t, string(t.key) + ':' + string(t.effect))
    # Of two taints with the same key and effect, the first counts.
    - name: taints
      expression: >-
        variables.listed.transformList(i, t, variables.ids.indexOf(variables.ids[i]) == i,
          {'key': string(t.key), 'value': string(t.?value.orValue('')), 'effect': string(t.effect)})
    - name: others
      expression: object.spec.?taints.orValue([]).filter(t, !(t.key + ':' + t.effect in variables.ids))
    - name: record
      expression: >-
        '{"taints":[' +
        variables.taints.map(t, '{"key":"' + t.key + '","value":"' + t.value + '","effect":"' + t.effect + '"}').join(',') +
        ']}'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.taints) == 0 ? [] :
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) + [
            JSONPatch{op: 'add', path: '/metadata/annotations/nodepool.openyurt.io~1previous-attributes', value: variables.record},
            JSONPatch{op: 'add', path: '/spec/taints', value: dyn(variables.others) + dyn(variables.taints)}
          ]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "nodepool.clusterName" . }}
  labels:
    {{- include "nodepool.labels" . | nindent 4 }}
spec:
  policyName: {{ include "nodepool.clusterName" . }}
  # The policy runs once for each pool, and matches the one that the Node names.
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
{{- end }}
