{{- if .Values.networkPolicy.enabled }}
{{- $senders := .Values.networkPolicy.senders | default list }}
{{- range concat (.Values.networkPolicy.senderCIDRs | default list) ((.Values.service).loadBalancerSourceRanges | default list) }}
  {{- $senders = append $senders (dict "ipBlock" (dict "cidr" .)) }}
{{- end }}
{{- $exposed := ne ((.Values.service).type | default "ClusterIP") "ClusterIP" }}
{{- if and $exposed $senders (not (contains "ipBlock" (toJson $senders))) }}
  {{- fail "service.type opens the gateway to senders outside the cluster, but the network policy would drop them: list their addresses in networkPolicy.senderCIDRs" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "otelk8s.name" . }}
  labels: {{- include "otelk8s.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "otelk8s.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson $senders }}
      ports: [{port: forward}, {port: otlp-grpc}, {port: otlp-http}]
    - from: {{ toJson .Values.networkPolicy.admins }}
      ports: [{port: admin}]
{{- end }}
