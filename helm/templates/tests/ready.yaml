apiVersion: v1
kind: Pod
metadata:
  {{- include "cassdav.metadata" (list . "-test") | nindent 2 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "cassdav.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: probe
      {{- include "cassdav.container" . | nindent 6 }}
      {{- include "cassdav.smallResources" . | nindent 6 }}
      args:
        - probe
        - {{ include "cassdav.scheme" . }}://{{ include "cassdav.name" . }}:{{ .Values.service.port }}/-/ready
