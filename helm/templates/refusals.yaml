{{- /* Values that are each valid, but not together. */ -}}
{{- $replicas := int (include "cassdav.replicas" .) }}
{{- if and (not .Values.cassandra.hosts) (gt $replicas 1) }}
{{- fail "replicaCount above 1 needs cassandra.hosts: only one pod can open the embedded store" }}
{{- end }}
{{- if and (include "cassdav.autoscaled" .) (gt $replicas (int .Values.autoscaling.maxReplicas)) }}
{{- fail "replicaCount is above autoscaling.maxReplicas; raise that, or turn autoscaling off" }}
{{- end }}
{{- $hasUsers := or .Values.auth.admin.enabled .Values.auth.usersSecret }}
{{- if not (or $hasUsers .Values.auth.allowAnonymous) }}
{{- fail "nobody could sign in: set auth.admin.enabled, auth.usersSecret or auth.allowAnonymous" }}
{{- end }}
{{- if and $hasUsers .Values.auth.allowAnonymous }}
{{- fail "auth.allowAnonymous needs auth.admin.enabled=false and no auth.usersSecret; beside users, give [anonymous] its grants in the users file" }}
{{- end }}
{{- if and .Values.cassandra.tls.clientCertificate (not .Values.cassandra.tls.existingSecret) }}
{{- fail "cassandra.tls.clientCertificate needs cassandra.tls.existingSecret" }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
{{- fail "ingress.enabled needs ingress.host" }}
{{- end }}
