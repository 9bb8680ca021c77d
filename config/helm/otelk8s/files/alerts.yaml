groups:
  - name: kube-apiserver
    rules:
      - alert: ApiserverSlowRequests
        expr: sum by (cluster, cause) (increase(otelk8s_slow_request_duration_seconds_count[10m])) > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Many requests to {{ $labels.cluster }} are slow, with the cause {{ $labels.cause }}.
      - alert: ApiserverWebhookFailing
        expr: sum by (cluster, webhook) (increase(otelk8s_webhook_failures_total[10m])) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The webhook {{ $labels.webhook }} is failing in {{ $labels.cluster }}.
      - alert: ApiserverLogSilent
        expr: time() - max by (source) (otelk8s_source_last_record_timestamp_seconds{source=~".*apiserver.*"}) > 6 * 3600
        labels: {severity: info}
        annotations:
          summary: No record has come from {{ $labels.source }} for six hours.
      - alert: ApiserverBlocksStopped
        expr: |
          max by (source) (max_over_time(otelk8s_source_last_block_timestamp_seconds[14d])) > 0
          and time() - max by (source) (max_over_time(otelk8s_source_last_block_timestamp_seconds[14d])) > 3 * 86400
          and time() - max by (source) (otelk8s_source_last_record_timestamp_seconds) < 3600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.source }} still logs and no longer prints blocks. From 1.31 they need --v=2."
  - name: otelk8s
    rules:
      - alert: Otelk8sExportStalled
        expr: otelk8s_queue_age_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: The exporter {{ $labels.exporter }} has data that is over ten minutes old.
      - alert: Otelk8sQueueNearlyFull
        expr: sum without (exporter, signal) (otelk8s_queue_size_bytes) / otelk8s_queue_limit_bytes > 0.8
        labels: {severity: critical}
        annotations:
          summary: The queue is over 80% full. Senders will be pushed back, or old data dropped.
      - alert: Otelk8sDataNotDelivered
        # A counter appears at its first count, which increase() alone would miss.
        expr: |
          increase(otelk8s_dropped_total{reason!="skipped"}[15m]) > 0
          or (otelk8s_dropped_total{reason!="skipped"} > 0 unless otelk8s_dropped_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: Data for {{ $labels.exporter }} was not delivered ({{ $labels.reason }}).
      - alert: Otelk8sRefusingInput
        expr: sum by (receiver, reason) (increase(otelk8s_refused_total{reason!="not_logs"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.receiver }} receiver keeps refusing input ({{ $labels.reason }}).
