{{- /*
Checks `labels`, `distributions` and `rules`, so that Helm refuses what would keep the pod from starting or
match more Nodes than was meant. It renders one line for each value that Helm has not read as text.
*/}}
{{- define "nodelabeler.checkConfig" -}}
{{- range $key, $value := .Values.labels }}
{{- if not (kindIs "invalid" $value) }}{{ include "nodelabeler.checkScalar" (list (print "labels." $key) $value) }}{{ end }}
{{- end }}
{{- range $index, $entry := .Values.distributions }}
{{- $path := printf "distributions[%d]" $index }}
{{- include "nodelabeler.checkFields" (list $path $entry (list "contains" "value")) }}
{{- range $field := list "contains" "value" }}
{{- if eq (toString (get $entry $field)) "" }}{{ fail (printf "%s needs %s" $path $field) }}{{ end }}
{{- include "nodelabeler.checkScalar" (list (print $path "." $field) (get $entry $field)) }}
{{- end }}
{{- end }}
{{- range $index, $rule := .Values.rules }}
{{- include "nodelabeler.checkRule" (list (printf "rules[%d]" $index) $rule) }}
{{- end }}
{{- end }}

{{- define "nodelabeler.checkRule" -}}
{{- $path := index . 0 }}{{ $rule := index . 1 }}
{{- include "nodelabeler.checkFields" (list $path $rule (list "selector" "match" "where" "labels")) }}
{{- range $field := list "selector" "match" "where" }}
{{- if hasKey $rule $field }}{{ include "nodelabeler.checkNotEmpty" (list (print $path "." $field) (get $rule $field)) }}{{ end }}
{{- end }}

{{- if kindIs "map" $rule.selector }}
{{- include "nodelabeler.checkSelector" (list (print $path ".selector") $rule.selector) }}
{{- else if $rule.selector }}
{{- include "nodelabeler.checkText" (list (print $path ".selector") $rule.selector) }}
{{- end }}

{{- with $rule.match }}
{{- $fields := list "name" "providerID" "architecture" "bootID" "containerRuntimeVersion" "kernelVersion" "kubeProxyVersion" "kubeletVersion" "machineID" "operatingSystem" "osImage" "systemUUID" }}
{{- include "nodelabeler.checkFields" (list (print $path ".match") . $fields) }}
{{- range $field, $pattern := . }}{{ include "nodelabeler.checkText" (list (print $path ".match." $field) $pattern) }}{{ end }}
{{- end }}

{{- with $rule.where }}
{{- include "nodelabeler.checkFields" (list (print $path ".where") . (list "capacity" "allocatable" "kubeletVersion" "kernelVersion" "containerRuntimeVersion")) }}
{{- range $field, $value := . }}
{{- $path := print $path ".where." $field }}
{{- if hasSuffix "Version" $field }}
{{- include "nodelabeler.checkText" (list $path $value) }}
{{- else }}
{{- include "nodelabeler.checkNotEmpty" (list $path $value) }}
{{- if not (kindIs "map" $value) }}{{ fail (print $path " must map resources to ranges, such as {cpu: \">=8\"}") }}{{ end }}
{{- range $name, $range := $value }}
{{- if not (or (kindIs "float64" $range) (kindIs "int64" $range)) }}{{ include "nodelabeler.checkText" (list (print $path "." $name) $range) }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if not (kindIs "map" $rule.labels) }}{{ fail (print $path " needs labels") }}{{ end }}
{{- range $key, $value := $rule.labels }}
{{- if not (and (kindIs "invalid" $value) (hasPrefix "node-role.kubernetes.io/" $key)) }}
{{- include "nodelabeler.checkScalar" (list (print $path ".labels." $key) $value) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "nodelabeler.checkSelector" -}}
{{- $path := index . 0 }}{{ $selector := index . 1 }}
{{- include "nodelabeler.checkFields" (list $path $selector (list "matchLabels" "matchExpressions")) }}
{{- include "nodelabeler.checkNotEmpty" (list $path (or $selector.matchLabels $selector.matchExpressions)) }}
{{- range $key, $value := $selector.matchLabels }}
{{- include "nodelabeler.checkScalar" (list (print $path ".matchLabels." $key) $value) }}
{{- end }}
{{- range $index, $expression := $selector.matchExpressions }}
{{- $path := printf "%s.matchExpressions[%d]" $path $index }}
{{- include "nodelabeler.checkFields" (list $path $expression (list "key" "operator" "values")) }}
{{- $operators := $expression.values | empty | ternary (list "Exists" "DoesNotExist") (list "In" "NotIn") }}
{{- if not (and $expression.key (has $expression.operator $operators)) }}
{{- fail (print $path " needs a key, and either In or NotIn with values or Exists or DoesNotExist without") }}
{{- end }}
{{- range $expression.values }}{{ include "nodelabeler.checkScalar" (list (print $path ".values[]") .) }}{{ end }}
{{- end }}
{{- end }}

{{- /* Each of the following takes a list of a path and its value. This one also takes the fields that are allowed. */}}
{{- define "nodelabeler.checkFields" -}}
{{- $path := index . 0 }}{{ $value := index . 1 }}{{ $allowed := index . 2 }}
{{- if not (kindIs "map" $value) }}{{ fail (printf "%s must be a map of %s" $path (join ", " $allowed)) }}{{ end }}
{{- range keys $value }}
{{- if not (has . $allowed) }}{{ fail (printf "%s has the unknown field %s; expected %s" $path . (join ", " $allowed)) }}{{ end }}
{{- end }}
{{- end }}

{{- define "nodelabeler.checkNotEmpty" -}}
{{- if or (not (index . 1)) (not (trim (toString (index . 1)))) }}
{{- fail (print (index . 0) " is empty, and would match every Node. Complete it or leave it out, and quote a value that begins with '!'") }}
{{- end }}
{{- end }}

{{- define "nodelabeler.checkText" -}}
{{- $value := index . 1 }}
{{- if not (or (kindIs "string" $value) (kindIs "invalid" $value)) }}
{{- fail (printf "%s must be text, and Helm has read it as %s; quote it" (index . 0) (toJson $value)) }}
{{- end }}
{{- include "nodelabeler.checkNotEmpty" . }}
{{- end }}

{{- define "nodelabeler.checkScalar" -}}
{{- $path := index . 0 }}{{ $value := index . 1 }}
{{- if kindIs "invalid" $value }}
{{- fail (print $path " has no value; write \"\" for an empty one") }}
{{- else if or (kindIs "map" $value) (kindIs "slice" $value) }}
{{- fail (printf "%s must be text, not %s. With --set, write each dot in a key as \\." $path (toJson $value)) }}
{{- else if not (kindIs "string" $value) }}
  {{ $path }}: {{ toJson $value }}
{{- end }}
{{- end }}
