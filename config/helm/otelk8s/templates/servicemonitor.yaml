{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "otelk8s.name" . }}
  labels: {{ include "otelk8s.textMap" (merge (include "otelk8s.labels" . | fromYaml) (.Values.serviceMonitor.labels | default dict)) }}
spec:
  selector:
    matchLabels: {{- include "otelk8s.labels" . | nindent 6 }}
  endpoints:
    - port: admin
      honorLabels: true  # `cluster` is the record's, not the gateway's
{{- end }}
