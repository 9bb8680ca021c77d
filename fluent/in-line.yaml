# In line: every record goes through otelk8s (config/in-line.yaml) and comes back as normalized.<its tag>.
# Have your outputs match normalized.*, and never let the first output below match it.
service:
  flush: 1
  scheduler.cap: 30  # keeps a retry inside the 90 s that otelk8s holds a part of a block

pipeline:
  inputs:
    - name: tail
      path: /var/log/containers/*.log
      tag: kube.*
      multiline.parser: cri, docker
      db: /var/log/fluent-bit-otelk8s.db
      read_from_head: true
      buffer_max_size: 2M
      skip_long_lines: true
      mem_buf_limit: 50M
    - name: forward
      listen: 127.0.0.1
      port: 24225

  filters:
    - name: modify
      match: kube.*.kube-apiserver-*
      add:
        - k8s.cluster.name ${CLUSTER_NAME:-my-cluster}
        - k8s.node.name ${NODE_NAME:-unknown}

  outputs:
    - name: forward
      match: kube.*
      host: 127.0.0.1
      port: 24224
      require_ack_response: true
      retry_limit: no_limits
      net.io_timeout: 30s
    - name: stdout  # in place of your Loki or Elasticsearch output
      match: normalized.*
      format: json_lines
