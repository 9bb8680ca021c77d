# EKS. Turn on the cluster's 'api' log type. The log group gives otelk8s the cluster's name.
# Not run: checked against the receiver's documentation.
receivers:
  awscloudwatch:
    region: us-east-1
    logs:
      poll_interval: 30s  # inside the 90 s that otelk8s holds a part of a block
      max_events_per_request: 1000
      groups:
        named:
          /aws/eks/my-cluster/cluster:
            prefixes: [kube-apiserver-]

processors:
  filter/no-audit:  # the prefix above matches the audit streams too
    logs:
      log_record:
        - IsMatch(resource.attributes["cloudwatch.log.stream"], "^kube-apiserver-audit")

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
  pipelines:
    logs/apiserver:
      receivers: [awscloudwatch]
      processors: [filter/no-audit]
      exporters: [otlp_grpc/otelk8s]
