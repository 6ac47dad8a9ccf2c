{{- if .Values.monitoring.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: nfd-controller-manager-metrics-monitor
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict "control-plane" "controller-manager") .Values.monitoring.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nfd-operator
  endpoints:
  - port: https
    scheme: https
    interval: 30s
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig:
      {{- if .Values.openshift }}
      caFile: /etc/prometheus/configmaps/serving-certs-ca-bundle/service-ca.crt
      serverName: nfd-controller-manager-metrics-service.{{ .Release.Namespace }}.svc
      {{- else if .Values.monitoring.tlsConfig }}
      {{- toYaml .Values.monitoring.tlsConfig | nindent 6 }}
      {{- else }}
      insecureSkipVerify: true
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nfd-controller-manager-alerts-monitor
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict "role" "alert-rules") .Values.monitoring.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- if .Values.openshift }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nfd-prometheus-k8s
  namespace: {{ .Release.Namespace | quote }}
rules:
- apiGroups: [""]
  resources: [services, endpoints, pods]
  verbs: [get, list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nfd-prometheus-k8s
  namespace: {{ .Release.Namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nfd-prometheus-k8s
subjects:
- {kind: ServiceAccount, name: prometheus-k8s, namespace: openshift-monitoring}
{{- end }}
{{- end }}
