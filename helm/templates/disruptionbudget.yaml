{{- if and .Values.cassandra.hosts .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cassdav.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  {{- /* Otherwise an outage of Cassandra, which leaves no pod ready, would block node drains. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "cassdav.serverLabels" . | nindent 6 }}
{{- end }}
