# The least that otelk8s needs: who made each request, its times and its status. No body is logged.
# docs/audit-log.md says how to turn it on. https://kubernetes.io/docs/tasks/debug/debug-cluster/audit/
apiVersion: audit.k8s.io/v1
kind: Policy
# A request's last event repeats all that its first one says.
# Keep ResponseStarted, since it is the only event of a request that fails authentication.
omitStages: [RequestReceived]
rules:
  - level: None
    nonResourceURLs: [/healthz*, /livez*, /readyz*]
  - level: Metadata
