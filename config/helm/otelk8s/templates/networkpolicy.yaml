{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "otelk8s.name" . }}
  labels: {{- include "otelk8s.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "otelk8s.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson .Values.networkPolicy.senders }}
      ports: [{port: forward}, {port: otlp-grpc}, {port: otlp-http}]
    - from: {{ toJson .Values.networkPolicy.admins }}
      ports: [{port: admin}]
{{- end }}
