# Beside a shipper on one machine. docs/configuration.md has every key.
cluster: ${env:CLUSTER_NAME:-my-cluster}

receivers:
  forward:
    listen: 127.0.0.1:24224
  otlp_grpc:
    listen: 127.0.0.1:14317
  otlp_http:
    listen: 127.0.0.1:14318

exporters:
  default:
    endpoint: ${env:OTEL_EXPORTER_OTLP_ENDPOINT:-http://127.0.0.1:4317}

queue:
  max_bytes: 1073741824  # keep its directory off etcd's disk

logs:
  audit_events: traced  # export as logs only the audit events of slow or failed requests
