{{- $server := .Values.server }}
{{- $cassandra := .Values.cassandra }}
{{- $secrets := dict "users" .Values.auth.usersSecret "tls" $server.tlsSecret }}
{{- if $cassandra.hosts }}
{{- $_ := set $secrets "cassandra" $cassandra.tls.existingSecret }}
{{- end }}
{{- $oidc := .Values.auth.oidc | default dict }}
{{- if $oidc.issuer }}
{{- $_ := set $secrets "oidc" $oidc.existingSecret }}
{{- $_ := set $secrets "authority" $oidc.caSecret }}
{{- end }}
{{- $scheme := include "cassdav.scheme" . | upper }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cassdav.metadata" (list . "") | nindent 2 }}
spec:
  {{- if not (include "cassdav.autoscaled" .) }}
  replicas: {{ include "cassdav.replicas" . }}
  {{- end }}
  strategy:
    {{- if $cassandra.hosts }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "cassdav.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "cassdav.serverLabels" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "cassdav.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $server.drainSeconds (include "cassdav.shutdownSeconds" .) ($server.closeSeconds | default 120) }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- if $cassandra.hosts }}
      topologySpreadConstraints:
        {{- range .Values.spreadAcross }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "cassdav.serverLabels" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: cassdav
          {{- include "cassdav.container" . | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          args:
            - serve
            {{- include "cassdav.commonArgs" . | nindent 12 }}
            - --listen=0.0.0.0:8080
            - {{ print "--base-path=" $server.basePath | quote }}
            - --drain={{ int $server.drainSeconds }}s
            - --shutdown-timeout={{ include "cassdav.shutdownSeconds" . }}s
            {{- if include "cassdav.metrics" . }}
            - --metrics-listen=0.0.0.0:9090
            {{- end }}
            {{- if .Values.webhdfs.enabled }}
            - --webhdfs-listen=0.0.0.0:9870
            {{- end }}
            {{- if (.Values.s3).enabled }}
            - --s3-listen=0.0.0.0:9000
            {{- end }}
            {{- with (.Values.s3).domain }}
            - {{ print "--s3-domain=" . | quote }}
            {{- end }}
            {{- if .Values.auth.usersSecret }}
            - --users=/etc/cassdav/users/users.toml
            {{- end }}
            {{- with .Values.auth.homes }}
            - {{ print "--homes=" . | quote }}
            {{- end }}
            {{- with .Values.auth.homeQuota }}
            - {{ print "--home-quota=" . | quote }}
            {{- end }}
            {{- if $oidc.issuer }}
            - {{ print "--oidc-issuer=" $oidc.issuer | quote }}
            - {{ print "--oidc-client-id=" $oidc.clientId | quote }}
            - {{ print "--oidc-groups-claim=" $oidc.groupsClaim | quote }}
            - --oidc-client-secret-file=/etc/cassdav/oidc/client-secret
            {{- end }}
            {{- if .Values.auth.allowAnonymous }}
            - --allow-anonymous
            {{- end }}
            {{- if $server.tlsSecret }}
            - --tls-cert=/etc/cassdav/tls/tls.crt
            - --tls-key=/etc/cassdav/tls/tls.key
            {{- end }}
            {{- with $server.eventsKeep }}
            - {{ print "--events-keep=" . | quote }}
            {{- end }}
            {{- range $server.hookAllow }}
            - {{ print "--hook-allow=" . | quote }}
            {{- end }}
            {{- range $server.trustedProxies }}
            - {{ print "--trusted-proxy=" . | quote }}
            {{- end }}
            {{- range $server.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- with $server.cacheMemory }}
            - {name: CASSDAV_CACHE_MEMORY, value: {{ quote . }}}
            {{- end }}
            {{- if $server.memory }}
            - {name: CASSDAV_MEMORY, value: {{ quote $server.memory }}}
            {{- else if dig "limits" "memory" "" (.Values.resources | default dict) }}
            - {name: CASSDAV_MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}}
            {{- end }}
            {{- if .Values.auth.admin.enabled }}
            {{- include "cassdav.login" (list "CASSDAV_ADMIN" (include "cassdav.adminSecret" .)) | nindent 12 }}
            {{- end }}
            {{- if and $cassandra.hosts $cassandra.existingSecret }}
            {{- include "cassdav.login" (list "CASSDAV_CASSANDRA" $cassandra.existingSecret) | nindent 12 }}
            {{- end }}
            {{- if $secrets.authority }}
            - {name: SSL_CERT_DIR, value: "/etc/cassdav/authority:/etc/ssl/certs"}
            {{- end }}
            {{- range $server.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: files, containerPort: 8080}
            {{- if .Values.webhdfs.enabled }}
            - {name: webhdfs, containerPort: 9870}
            {{- end }}
            {{- if (.Values.s3).enabled }}
            - {name: s3, containerPort: 9000}
            {{- end }}
            {{- if include "cassdav.metrics" . }}
            - {name: metrics, containerPort: 9090}
            {{- end }}
          {{- /* Only readiness asks the store, so an outage of Cassandra restarts nothing. */}}
          startupProbe:
            httpGet: {path: /-/health, port: files, scheme: {{ $scheme }}}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/health, port: files, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: files, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          volumeMounts:
            {{- if not $cassandra.hosts }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- include "cassdav.secretMounts" $secrets | indent 12 }}
      volumes:
        {{- if not $cassandra.hosts }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "cassdav.name" .) | quote }}
        {{- end }}
        {{- include "cassdav.secretVolumes" $secrets | indent 8 }}
