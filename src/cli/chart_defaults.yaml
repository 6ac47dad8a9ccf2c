# The defaults of NFD's Helm chart (0.19) where they differ from the operator's. from-helm lays a values file
# over these, so that the resource runs what the release ran.
image:
  pullPolicy: IfNotPresent
master:
  tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Equal, value: "", effect: NoSchedule}
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        preference:
          matchExpressions:
          - {key: node-role.kubernetes.io/control-plane, operator: In, values: [""]}
worker:
  tolerations: []
  affinity: {}
  mountUsrSrc: false
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
---
# The rules of a NetworkPolicy that is turned on.
ingress:
- ports: [{protocol: TCP, port: http}]
egress:
- ports:
  - {protocol: TCP, port: 80}
  - {protocol: TCP, port: 443}
  - {protocol: TCP, port: 53}
  - {protocol: UDP, port: 53}
  - {protocol: TCP, port: 6443}
---
# In Helm, null removes a default; in a spec, it means the default. These values have the effect of the removal.
tolerations: []
affinity: {}
resources: {requests: {}, limits: {}}
networkPolicy: {ingress: [], egress: []}
securityContext:
  allowPrivilegeEscalation: true
  capabilities: {drop: []}
  readOnlyRootFilesystem: false
  runAsNonRoot: false
startupProbe: {failureThreshold: 3}
livenessProbe: {initialDelaySeconds: 0}
readinessProbe: {initialDelaySeconds: 0, failureThreshold: 3}
