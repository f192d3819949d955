{{- if (.Values.backup).enabled }}
{{- $backup := .Values.backup }}
{{- $name := include "cassdav.name" . }}
{{- $service := printf "http://%s:%d%s" $name (int .Values.service.port) .Values.server.basePath }}
{{- $secrets := dict "backup" $backup.credentialsSecret "ca" $backup.caSecret }}
{{- $logging := list (print "--log-format=" .Values.server.logFormat) (print "--log-level=" .Values.server.logLevel) }}
{{- /* Not the volume's top, whose mode is not the pod's to set. */}}
{{- $folder := "/backups/cassdav" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- /* A CronJob's name may have 52 characters. */}}
  name: {{ $name | trunc 45 | trimSuffix "-" }}-backup
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cassdav.labels" . | nindent 4 }}
spec:
  schedule: {{ quote $backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata:
          labels:
            {{- include "cassdav.releaseLabels" . | nindent 12 }}
            app.kubernetes.io/component: backup
        spec:
          {{- include "cassdav.pod" . | nindent 10 }}
          restartPolicy: Never
          initContainers:
            - name: backup
              {{- include "cassdav.container" . | nindent 14 }}
              {{- include "cassdav.smallResources" . | nindent 14 }}
              args: {{ concat (list "backup" ($backup.url | default $service) $folder) $logging | toJson }}
              {{- if or $backup.credentialsSecret .Values.auth.admin.enabled $backup.caSecret }}
              env:
                {{- if $backup.credentialsSecret }}
                - {name: CASSDAV_CREDENTIALS_FILE, value: /etc/cassdav/backup/credentials}
                {{- else if .Values.auth.admin.enabled }}
                {{- include "cassdav.login" (list "ADMIN" (include "cassdav.adminSecret" .)) | nindent 16 }}
                - {name: CASSDAV_CREDENTIALS, value: "$(ADMIN_USER):$(ADMIN_PASSWORD)"}
                {{- end }}
                {{- if $backup.caSecret }}
                - {name: SSL_CERT_FILE, value: /etc/cassdav/ca/ca.crt}
                {{- end }}
              {{- end }}
              volumeMounts:
                - {name: backups, mountPath: /backups}
                {{- include "cassdav.secretMounts" $secrets | indent 16 }}
          containers:
            - name: upkeep
              {{- include "cassdav.container" . | nindent 14 }}
              {{- include "cassdav.smallResources" . | nindent 14 }}
              args: {{ concat (list "backup" $folder "--list") (compact (list (and $backup.keep (print "--prune=" $backup.keep)))) $logging | toJson }}
              volumeMounts:
                - {name: backups, mountPath: /backups}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: {{ $backup.existingClaim | default (print $name "-backups") | quote }}}
            {{- include "cassdav.secretVolumes" $secrets | indent 12 }}
{{- if not $backup.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "cassdav.metadata" (list . "-backups") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $backup.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $backup.size }}
{{- end }}
{{- end }}
