apiVersion: v1
kind: Service
metadata:
  {{- include "cassdav.metadata" (list . "") | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "cassdav.serverLabels" . | nindent 4 }}
  ports:
    - name: {{ include "cassdav.scheme" . }}
      port: {{ .Values.service.port }}
      targetPort: files
    {{- if .Values.webhdfs.enabled }}
    - {name: webhdfs, port: 9870, targetPort: webhdfs}
    {{- end }}
    {{- if (.Values.s3).enabled }}
    - {name: s3, port: 9000, targetPort: s3}
    {{- end }}
