{{- define "nfd.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
{{- end }}

{{/* The restricted Pod Security level. The image names a numeric user, and OpenShift picks its own. */}}
{{- define "nfd.securityContext" -}}
allowPrivilegeEscalation: false
capabilities:
  drop: [ALL]
readOnlyRootFilesystem: true
runAsNonRoot: true
seccompProfile:
  type: RuntimeDefault
{{- end }}

{{- define "nfd.placement" -}}
serviceAccountName: nfd-manager
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with index $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "nfd.clusterName" -}}
{{ index . 1 }}{{ if (index . 0).Values.rbac.qualifyClusterNames }}-{{ (index . 0).Release.Namespace }}{{ end }}
{{- end }}

{{/* A binding and the head of its role, for (list $ KIND ACCOUNT). The rules follow. */}}
{{- define "nfd.grant" -}}
{{- $root := index . 0 }}{{ $kind := index . 1 }}{{ $account := index . 2 }}
{{- $metadata := dict "name" $account "namespace" $root.Release.Namespace }}
{{- if eq $kind "ClusterRole" }}{{ $metadata = dict "name" (include "nfd.clusterName" (list $root $account)) }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $metadata.name }}
subjects:
- kind: ServiceAccount
  name: {{ $account }}
  namespace: {{ $root.Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
{{- end }}
