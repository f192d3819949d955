{{- /* Values that are each valid, but not together. */ -}}
{{- $replicas := int (include "cassdav.replicas" .) }}
{{- if and (not .Values.cassandra.hosts) (gt $replicas 1) }}
{{- fail "replicaCount above 1 needs cassandra.hosts: only one pod can open the embedded store" }}
{{- end }}
{{- if and (include "cassdav.autoscaled" .) (gt $replicas (int .Values.autoscaling.maxReplicas)) }}
{{- fail "replicaCount is above autoscaling.maxReplicas; raise that, or turn autoscaling off" }}
{{- end }}
{{- $hasUsers := or .Values.auth.admin.enabled .Values.auth.usersSecret (.Values.auth.oidc).issuer }}
{{- if not (or $hasUsers .Values.auth.allowAnonymous) }}
{{- fail "nobody could sign in: set auth.admin.enabled, auth.usersSecret or auth.allowAnonymous" }}
{{- end }}
{{- if and $hasUsers .Values.auth.allowAnonymous }}
{{- fail "auth.allowAnonymous needs auth.admin.enabled=false, no auth.usersSecret and no auth.oidc.issuer; beside users, give [anonymous] its grants in the users file" }}
{{- end }}
{{- if and (.Values.auth.oidc).issuer (not .Values.auth.oidc.existingSecret) }}
{{- fail "auth.oidc.issuer needs auth.oidc.existingSecret" }}
{{- end }}
{{- if and .Values.auth.homeQuota (not .Values.auth.homes) }}
{{- fail "auth.homeQuota needs auth.homes" }}
{{- end }}
{{- if and .Values.cassandra.tls.clientCertificate (not .Values.cassandra.tls.existingSecret) }}
{{- fail "cassandra.tls.clientCertificate needs cassandra.tls.existingSecret" }}
{{- end }}
{{- if and (.Values.s3).domain (not (.Values.s3).enabled) }}
{{- fail "s3.domain needs s3.enabled" }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
{{- fail "ingress.enabled needs ingress.host" }}
{{- end }}
{{- if and (.Values.httpRoute).enabled (not (and .Values.httpRoute.host .Values.httpRoute.parentRefs)) }}
{{- fail "httpRoute.enabled needs httpRoute.host and httpRoute.parentRefs" }}
{{- end }}
{{- if (.Values.backup).enabled }}
{{- if and .Values.server.tlsSecret (not .Values.backup.url) }}
{{- fail "backup.enabled with server.tlsSecret needs backup.url, with a host that the certificate names" }}
{{- end }}
{{- if not (or .Values.auth.admin.enabled .Values.auth.allowAnonymous .Values.backup.credentialsSecret) }}
{{- fail "backup.enabled without auth.admin.enabled needs backup.credentialsSecret" }}
{{- end }}
{{- end }}
{{- if not .Values.allowPlainHttp }}
{{- $otherwise := "or passwords would travel in the clear; if TLS ends before it, set allowPlainHttp=true" }}
{{- if and .Values.ingress.enabled (not .Values.ingress.tlsSecret) }}
{{- fail (print "ingress.enabled needs ingress.tlsSecret, " $otherwise) }}
{{- end }}
{{- if and (ne .Values.service.type "ClusterIP") (not .Values.server.tlsSecret) }}
{{- fail (print "a Service of type " .Values.service.type " needs server.tlsSecret, " $otherwise) }}
{{- end }}
{{- end }}
