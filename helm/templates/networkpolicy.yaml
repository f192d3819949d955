{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $namespace := list (dict "podSelector" (dict)) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "cassdav.metadata" (list $ "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "cassdav.serverLabels" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: 8080}{{ if $.Values.webhdfs.enabled }}, {port: 9870}{{ end }}{{ if ($.Values.s3).enabled }}, {port: 9000}{{ end }}]
      from:
        {{- .from | default $namespace | toYaml | nindent 8 }}
        {{- /* For `helm test`, and for backups. */}}
        - podSelector:
            matchLabels:
              {{- include "cassdav.releaseLabels" $ | nindent 14 }}
    {{- if include "cassdav.metrics" $ }}
    - ports: [{port: 9090}]
      from:
        {{- .metricsFrom | default $namespace | toYaml | nindent 8 }}
    {{- end }}
  {{- with .egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
