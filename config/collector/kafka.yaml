# Sends the apiserver's log to Kafka.
extensions:
  file_storage:  # remembers how far each source has been read
    directory: /var/lib/otelcol
    create_directory: true

receivers:
  file_log/apiserver:
    include: [/var/log/pods/kube-system_kube-apiserver-*/kube-apiserver/*.log]
    include_file_path: true  # the container operator reads the pod from it
    include_file_name: false
    start_at: beginning
    storage: file_storage
    resource:
      k8s.cluster.name: ${env:CLUSTER_NAME}
      k8s.node.name: ${env:NODE_NAME}
    operators:
      - type: container

exporters:
  kafka/otelk8s:
    brokers: [127.0.0.1:9092]
    logs:
      topic: otelk8s
    partition_logs_by_resource_attributes: true  # the key is the source, so a block stays in one partition
    producer:
      required_acks: -1
    retry_on_failure:
      max_interval: 30s
      max_elapsed_time: 0s
    sending_queue:
      block_on_overflow: true

service:
  extensions: [file_storage]
  pipelines:
    logs/apiserver:
      receivers: [file_log/apiserver]
      exporters: [kafka/otelk8s]
