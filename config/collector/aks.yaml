# AKS. A diagnostic setting sends the 'kube-apiserver' category to an event hub. The resource id names the cluster.
# Not run: checked against the receiver's documentation.
extensions:
  file_storage:  # remembers how far each source has been read
    directory: /var/lib/otelcol
    create_directory: true

receivers:
  azure_event_hub:
    connection: ${env:EVENT_HUB_CONNECTION}
    format: raw  # otelk8s opens the batch itself
    storage: file_storage

exporters:
  otlp_grpc/otelk8s:
    endpoint: 127.0.0.1:14317
    tls:
      insecure: true
    retry_on_failure:
      max_interval: 30s
      max_elapsed_time: 0s  # for ever
    sending_queue:
      block_on_overflow: true

service:
  extensions: [file_storage]
  pipelines:
    logs/apiserver:
      receivers: [azure_event_hub]
      exporters: [otlp_grpc/otelk8s]
