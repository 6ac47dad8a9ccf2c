# Helm shows only the name of a hook that fails, so the name is the message. The pod's log has the command to run.
apiVersion: batch/v1
kind: Job
metadata:
  name: delete-the-nodefeaturediscovery-before-uninstalling
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 120
  template:
    spec:
      {{- include "nfd.placement" . | nindent 6 }}
      restartPolicy: Never
      containers:
      - name: check
        image: {{ include "nfd.image" . }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args: [check-uninstall]
        terminationMessagePolicy: FallbackToLogsOnError
        resources: {{- toYaml .Values.resources | nindent 10 }}
        securityContext: {{- include "nfd.securityContext" . | nindent 10 }}
