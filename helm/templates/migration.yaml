{{- if and .Values.cassandra.hosts .Values.migration.enabled }}
{{- $secrets := dict "cassandra" .Values.cassandra.tls.existingSecret }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "cassdav.metadata" (list . "-migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "cassdav.releaseLabels" . | nindent 8 }}
        app.kubernetes.io/component: migration
    spec:
      {{- include "cassdav.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- include "cassdav.container" . | nindent 10 }}
          {{- include "cassdav.smallResources" . | nindent 10 }}
          args:
            - migrate
            {{- include "cassdav.commonArgs" . | nindent 12 }}
          {{- with .Values.migration.existingSecret | default .Values.cassandra.existingSecret }}
          env:
            {{- include "cassdav.login" (list "CASSDAV_CASSANDRA" .) | nindent 12 }}
          {{- end }}
          volumeMounts:
            {{- include "cassdav.secretMounts" $secrets | indent 12 }}
      volumes:
        {{- include "cassdav.secretVolumes" $secrets | indent 8 }}
{{- end }}
