# GKE. Turn on API_SERVER logs, and route them to Pub/Sub with a sink. Each entry names its cluster.
# Not run: checked against the receiver's documentation.
extensions:
  text_encoding:  # otelk8s opens the entry itself
    encoding: utf8

receivers:
  googlecloudpubsub:
    project: my-project
    subscription: projects/my-project/subscriptions/apiserver-logs
    encoding: text_encoding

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
  extensions: [text_encoding]
  pipelines:
    logs/apiserver:
      receivers: [googlecloudpubsub]
      exporters: [otlp_grpc/otelk8s]
