# One of several replicas that share a topic. Kafka is the queue.
receivers:
  kafka:
    brokers: [127.0.0.1:9092]
    topics: [otelk8s]
    group: otelk8s

exporters:
  default:
    endpoint: ${env:OTEL_EXPORTER_OTLP_ENDPOINT:-http://127.0.0.1:4317}

logs:
  audit_events: traced  # export as logs only the audit events of slow or failed requests
