{{- if and .Values.auth.admin.enabled (not .Values.auth.admin.existingSecret) }}
{{- $present := lookup "v1" "Secret" .Release.Namespace (include "cassdav.adminSecret" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "cassdav.metadata" (list . "-admin") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
type: Opaque
data:
  username: {{ .Values.auth.admin.username | b64enc | quote }}
  password: {{ dig "data" "password" (randAlphaNum 32 | b64enc) $present | quote }}
{{- end }}
