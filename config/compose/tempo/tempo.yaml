server:
  http_listen_port: 3200

distributor:
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: 0.0.0.0:4317

# Search misses a span that is older than the slack when it arrives: a replayed log, or a queue after an outage.
live_store:
  wal:
    ingestion_time_range_slack: 168h

storage:
  trace:
    backend: local
    local:
      path: /var/tempo/blocks
    wal:
      path: /var/tempo/wal
      ingestion_time_range_slack: 168h
