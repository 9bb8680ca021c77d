# Values for the fluent/fluent-bit chart: adds the tap beside your own inputs and outputs.
# If you set config.service yourself, add the scheduler.cap and @INCLUDE lines to yours.
env:
  - name: CLUSTER_NAME
    value: my-cluster
  - name: NODE_NAME
    valueFrom:
      fieldRef:
        fieldPath: spec.nodeName

tolerations:
  - key: node-role.kubernetes.io/control-plane
    operator: Exists
    effect: NoSchedule

config:
  service: |
    [SERVICE]
        daemon                Off
        flush                 {{ .Values.flush }}
        log_level             {{ .Values.logLevel }}
        parsers_file          /fluent-bit/etc/parsers.conf
        parsers_file          /fluent-bit/etc/conf/custom_parsers.conf
        http_server           On
        http_port             {{ .Values.metricsPort }}
        health_check          On
        scheduler.cap         30

    @INCLUDE /fluent-bit/etc/conf/otelk8s.conf
  extraFiles:
    otelk8s.conf: |
      [INPUT]
          name                  tail
          path                  /var/log/containers/kube-apiserver-*_kube-system_*.log,/var/log/containers/etcd-*_kube-system_*.log
          tag                   apiserver.*
          multiline.parser      cri, docker
          db                    /var/log/fluent-bit-otelk8s.db
          read_from_head        On
          refresh_interval      5
          buffer_max_size       2M
          skip_long_lines       On
          mem_buf_limit         20M

      [INPUT]
          name                  tail
          path                  /var/log/kubernetes/audit/audit.log
          tag                   apiserver.audit
          db                    /var/log/fluent-bit-otelk8s-audit.db
          read_from_head        On
          refresh_interval      5
          buffer_max_size       2M
          skip_long_lines       On
          mem_buf_limit         20M

      [FILTER]
          name                  modify
          match                 apiserver.*
          add                   k8s.cluster.name ${CLUSTER_NAME}
          add                   k8s.node.name ${NODE_NAME}

      [FILTER]
          name                  modify
          match                 apiserver.audit
          add                   service.name kube-apiserver

      [OUTPUT]
          name                  forward
          match                 apiserver.*
          host                  otelk8s.otelk8s.svc
          port                  24224
          require_ack_response  On
          retry_limit           no_limits
          net.io_timeout        30s
