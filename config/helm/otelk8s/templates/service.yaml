apiVersion: v1
kind: Service
metadata:
  name: {{ include "otelk8s.name" . }}
  labels: {{- include "otelk8s.labels" . | nindent 4 }}
spec:
  selector: {{- include "otelk8s.labels" . | nindent 4 }}
  # A shipper opens many connections, and all lines of a block must reach one replica.
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: 86400}
  ports:
    - {name: forward, port: 24224, targetPort: forward}
    - {name: otlp-grpc, port: 14317, targetPort: otlp-grpc}
    - {name: otlp-http, port: 14318, targetPort: otlp-http}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "otelk8s.name" . }}-pods
  labels: {{- include "otelk8s.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "otelk8s.labels" . | nindent 4 }}
  ports:
    - {name: admin, port: 9464, targetPort: admin}
