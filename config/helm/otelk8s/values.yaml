# The OTLP backend, such as http://jaeger.tracing.svc:4317. Needed unless `config.exporters` is set.
endpoint: ""
protocol: grpc
signals: [traces, logs]

# The name of the cluster that the gateway runs in. Look-ups are made only for its records.
cluster: ""

# Each sender stays with one replica, so the lines of a block meet.
replicas: 1

image:
  repository: otelk8s
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

queue:
  persistent: true  # false: an emptyDir, which is lost with the pod
  size: 2Gi
  storageClassName: ""
  maxBytes: 1073741824

kubernetes:
  enabled: true  # look up the cluster's uid, nodes and pods
  allNamespaces: false  # pods outside kube-system too

kafka:
  brokers: []  # set these to read a topic as one consumer group
  topics: [otelk8s]
  group: otelk8s

# Laid over the generated config: any key of docs/configuration.md, with ${env:NAME} for secrets.
config: {}
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 384Mi}

networkPolicy:
  enabled: true
  senders: [{namespaceSelector: {}}]
  admins: [{namespaceSelector: {}}]  # the status page shows URLs and client addresses

serviceMonitor:
  enabled: false
  labels: {}

nodeSelector: {}
tolerations: []
