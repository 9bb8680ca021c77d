# The tap, into Kafka.
service:
  flush: 1
  scheduler.cap: 30  # keeps a retry inside the 90 s that otelk8s holds a part of a block

pipeline:
  inputs:
    - name: tail
      path: /var/log/containers/kube-apiserver-*_kube-system_*.log
      tag: apiserver.*
      multiline.parser: cri, docker
      db: /var/log/fluent-bit-otelk8s.db
      read_from_head: true
      refresh_interval: 5
      buffer_max_size: 2M
      skip_long_lines: true  # or one long line stops the file
      mem_buf_limit: 20M  # past it, only this input pauses
      path_key: log.file.path  # Kafka messages have no tag, so the path names the pod

  filters:
    - name: modify
      match: apiserver.*
      add:
        - k8s.cluster.name ${CLUSTER_NAME:-my-cluster}
        - k8s.node.name ${NODE_NAME:-unknown}

  outputs:
    - name: kafka
      match: apiserver.*
      brokers: 127.0.0.1:9092
      topics: otelk8s
      # With no key, a block's lines would land in different partitions.
      message_key: ${CLUSTER_NAME:-my-cluster}/${NODE_NAME:-unknown}
      timestamp_format: iso8601_ns
      queue_full_retries: 0  # for ever
      retry_limit: no_limits
      rdkafka.enable.idempotence: true
      rdkafka.message.timeout.ms: 0
