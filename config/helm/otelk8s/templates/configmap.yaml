apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "otelk8s.name" . }}
  labels: {{- include "otelk8s.labels" . | nindent 4 }}
data:
  otelk8s.yaml: | {{- include "otelk8s.config" . | nindent 4 }}
