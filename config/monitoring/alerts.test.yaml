# promtool test rules alerts.test.yaml. Each rule has a series that fires it and one that must not.
rule_files: [alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      - {series: 'otelk8s_slow_request_duration_seconds_count{cluster="prod", cause="etcd"}', values: 0+5x30}
      - {series: 'otelk8s_slow_request_duration_seconds_count{cluster="prod", cause="client"}', values: 0+1x30}
      - {series: 'otelk8s_webhook_failures_total{cluster="prod", webhook="policy.example.com"}', values: 0+2x30}
      - {series: 'otelk8s_webhook_failures_total{cluster="prod", webhook="fine.example.com"}', values: 9+0x30}
      - {series: 'otelk8s_queue_age_seconds{exporter="down"}', values: 0+60x30}
      - {series: 'otelk8s_queue_age_seconds{exporter="up"}', values: 1+0x30}
      - {series: 'otelk8s_queue_size_bytes{instance="a", exporter="down", signal="logs"}', values: 50+0x30}
      - {series: 'otelk8s_queue_size_bytes{instance="a", exporter="down", signal="traces"}', values: 40+0x30}
      - {series: 'otelk8s_queue_size_bytes{instance="b", exporter="down", signal="logs"}', values: 50+0x30}
      - {series: 'otelk8s_queue_limit_bytes{instance="a"}', values: 100+0x30}
      - {series: 'otelk8s_queue_limit_bytes{instance="b"}', values: 100+0x30}
      - {series: 'otelk8s_dropped_total{exporter="down", reason="dead_letter"}', values: _x20 7+0x10}
      - {series: 'otelk8s_dropped_total{exporter="up", reason="skipped"}', values: 0+9x30}
      - {series: 'otelk8s_refused_total{receiver="forward", reason="unauthenticated"}', values: 0+1x30}
      - {series: 'otelk8s_refused_total{receiver="forward", reason="not_logs"}', values: 0+1x30}
    alert_rule_test:
      - alertname: ApiserverSlowRequests
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: prod, cause: etcd}
            exp_annotations: {summary: "Many requests to prod are slow, with the cause etcd."}
      - alertname: ApiserverWebhookFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: prod, webhook: policy.example.com}
            exp_annotations: {summary: The webhook policy.example.com is failing in prod.}
      - alertname: Otelk8sExportStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, exporter: down}
            exp_annotations: {summary: The exporter down has data that is over ten minutes old.}
      - alertname: Otelk8sQueueNearlyFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "The queue is over 80% full. Senders will be pushed back, or old data dropped."}
      - alertname: Otelk8sDataNotDelivered
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, exporter: down, reason: dead_letter}
            exp_annotations: {summary: Data for down was not delivered (dead_letter).}
      - alertname: Otelk8sRefusingInput
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, receiver: forward, reason: unauthenticated}
            exp_annotations: {summary: The forward receiver keeps refusing input (unauthenticated).}
  - interval: 1h
    input_series:
      - {series: 'otelk8s_source_last_record_timestamp_seconds{source="gone/kube-apiserver"}', values: 60+0x100}
      - {series: 'otelk8s_source_last_record_timestamp_seconds{source="upgraded/kube-apiserver"}', values: 0+3600x100}
      - {series: 'otelk8s_source_last_record_timestamp_seconds{source="healthy/kube-apiserver"}', values: 0+3600x100}
      - {series: 'otelk8s_source_last_block_timestamp_seconds{source="upgraded/kube-apiserver"}', values: 60+0x5 0+0x95}
      - {series: 'otelk8s_source_last_block_timestamp_seconds{source="healthy/kube-apiserver"}', values: 0+0x100}
    alert_rule_test:
      - alertname: ApiserverLogSilent
        eval_time: 96h
        exp_alerts:
          - exp_labels: {severity: info, source: gone/kube-apiserver}
            exp_annotations: {summary: No record has come from gone/kube-apiserver for six hours.}
      - alertname: ApiserverBlocksStopped
        eval_time: 96h
        exp_alerts:
          - exp_labels: {severity: info, source: upgraded/kube-apiserver}
            exp_annotations: {summary: upgraded/kube-apiserver still logs and no longer prints blocks. From 1.31 they need --v=2.}
  - interval: 1m
    input_series:
      - {series: 'otelk8s_failures_total{cluster="new", cause="restart", failure="k8s.process.panic"}', values: _x20 1+0x20}
      - {series: 'otelk8s_failures_total{cluster="long-ago", cause="restart", failure="k8s.process.panic"}', values: 1+0x40}
      - {series: 'otelk8s_failures_total{cluster="starting", cause="kms", failure="k8s.kms.plugin_failed"}', values: _x17 1+5x2 11+0x20}
      - {series: 'otelk8s_failures_total{cluster="prod", cause="etcd", failure="k8s.etcd.disk_slow"}', values: 1+1x40}
      - {series: 'otelk8s_failures_total{cluster="prod", cause="etcd", failure="k8s.etcd.slow_call"}', values: 1+1x40}
      - {series: 'otelk8s_certificate_expiry_timestamp_seconds{use="receivers.forward"}', values: 86400+0x40}
      - {series: 'otelk8s_certificate_expiry_timestamp_seconds{use="exporters.default"}', values: 8640000+0x40}
      - {series: 'otelk8s_errors_contained_total{stage="join"}', values: _x20 1+0x20}
      - {series: 'otelk8s_errors_contained_total{stage="encode"}', values: 3+0x40}
      - {series: 'otelk8s_store_troubles_total{kind="write_failed"}', values: 1+1x40}
      - {series: 'otelk8s_store_troubles_total{kind="damaged"}', values: 1+0x40}
      - {series: 'otelk8s_config_reloads_total{outcome="failed"}', values: _x20 1+0x20}
      - {series: 'otelk8s_config_reloads_total{outcome="done"}', values: 1+1x40}
      - {series: 'otelk8s_join_outcomes_total{instance="a", outcome="early"}', values: 1+9x40}
      - {series: 'otelk8s_join_outcomes_total{instance="b", outcome="early"}', values: 9+0x40}
      - {series: 'otelk8s_join_outcomes_total{instance="a", outcome="late"}', values: 0+9x40}
      - {series: 'otelk8s_join_outcomes_total{instance="a", outcome="traced"}', values: 0+10x40}
      - {series: 'otelk8s_join_outcomes_total{instance="b", outcome="late"}', values: 0+1x40}
      - {series: 'otelk8s_join_outcomes_total{instance="b", outcome="traced"}', values: 0+10x40}
    alert_rule_test:
      - alertname: ControlPlaneBroken
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: new, cause: restart, failure: k8s.process.panic}
            exp_annotations:
              summary: "The control plane of new logged k8s.process.panic."
              description: "The status page of otelk8s gives the log's own words, and docs/failures.md says what to check."
      - alertname: ControlPlaneFailureLasts
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: prod, cause: etcd, failure: k8s.etcd.disk_slow}
            exp_annotations:
              summary: "The control plane of prod keeps logging k8s.etcd.disk_slow."
              description: "The status page of otelk8s gives the log's own words, and docs/failures.md says what to check."
      - alertname: Otelk8sCertificateExpiresSoon
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, use: receivers.forward}
            exp_annotations:
              summary: "The certificate of receivers.forward expires within a week, or has expired."
      - alertname: Otelk8sInternalErrors
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, stage: join}
            exp_annotations:
              summary: "An internal error in the stage join cost some records their parsing."
      - alertname: Otelk8sStoreTrouble
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, kind: write_failed}
            exp_annotations:
              summary: "The queue's store had trouble (write_failed). The status page says whether data was lost."
      - alertname: Otelk8sReloadFailed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, outcome: failed}
            exp_annotations:
              summary: "The changed config was refused, so the old one is still in use."
      - alertname: Otelk8sJoinFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, outcome: early}
            exp_annotations:
              summary: "Requests go out before their other parts can arrive. Raise join.max_bytes, or add a replica."
      - alertname: Otelk8sPartsArriveLate
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: "Many blocks or etcd records arrive after their request has gone out. Raise join.wait_seconds."
