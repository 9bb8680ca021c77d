# The tap, for a gateway whose balancer may send each chunk to another replica: blocks are joined first.
service:
  flush: 1
  scheduler.cap: 30  # keeps a retry inside the 90 s that otelk8s holds a part of a block

multiline_parsers:
  - name: klog
    type: regex
    flush_timeout: 1000
    rules:
      - state: start_state
        regex: '/^[IWEF]\d{4} /'
        next_state: rest
      - state: rest
        regex: '/^(?![IWEF]\d{4} |\{")/'
        next_state: rest

pipeline:
  inputs:
    - name: tail
      path: /var/log/containers/kube-apiserver-*_kube-system_*.log
      tag: apiserver.*  # spells out the pod, so no kubernetes filter has to call the apiserver
      multiline.parser: cri, docker
      db: /var/log/fluent-bit-otelk8s.db
      read_from_head: true
      refresh_interval: 5
      buffer_max_size: 2M
      skip_long_lines: true  # or one long line stops the file
      mem_buf_limit: 20M  # past it, only this input pauses

  filters:
    - name: multiline
      match: apiserver.*
      multiline.key_content: log
      multiline.parser: klog
      emitter_mem_buf_limit: 20M
    - name: modify
      match: apiserver.*
      add:
        - k8s.cluster.name ${CLUSTER_NAME:-my-cluster}
        - k8s.node.name ${NODE_NAME:-unknown}

  outputs:
    - name: forward
      match: apiserver.*
      host: 127.0.0.1
      port: 24224
      require_ack_response: true
      retry_limit: no_limits
      net.io_timeout: 30s
