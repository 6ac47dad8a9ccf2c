image:
  # No image is published: build the Dockerfile, and name the result here.
  repository: localhost/nfd-operator
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

operand:
  # The NFD image for an instance that names none. Default: the one built into the operator.
  image: ""
  # Its version, if its tag does not say.
  version: ""

# Takes the lease of OpenShift's Go operator, and a serving certificate from OpenShift's service CA.
openshift: false

# A second replica is a warm standby.
replicaCount: 1
extraArgs: []
extraEnvs: []
resources:
  requests:
    cpu: 10m
    memory: 24Mi
  limits:
    memory: 256Mi
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

monitoring:
  # A ServiceMonitor and the alerts. Needs the Prometheus operator's CRDs.
  enabled: false
  labels: {}
  # How Prometheus checks the certificate, outside OpenShift. Default: it does not, since that is self-signed.
  tlsConfig: {}

# A Secret with tls.crt and tls.key for /metrics. Without it, the certificate is self-signed.
metricsSecret: node-feature-discovery-operator-tls

rbac:
  # Ends the names of cluster roles and their bindings in the namespace, so that installs cannot collide.
  qualifyClusterNames: true
  # Needed for `worker.ownerRefs: [node]`.
  workerReadsNodes: false
  # The topology updater needs nodes/proxy before Kubernetes 1.33. That right also allows running commands in pods.
  topologyUsesNodeProxy: false
  # Annotations by service account name, such as nfd-master.
  serviceAccountAnnotations: {}
