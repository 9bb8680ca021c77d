{{- define "otelk8s.name" -}}
{{- ternary .Release.Name (printf "%s-otelk8s" .Release.Name) (contains "otelk8s" .Release.Name) | trunc 47 | trimSuffix "-" -}}
{{- end }}

{{- define "otelk8s.labels" -}}
app.kubernetes.io/name: otelk8s
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "otelk8s.defaults" -}}
cluster: {{ .Values.cluster | quote }}
receivers:
  forward: {listen: "0.0.0.0:24224"}
  otlp_grpc: {listen: "0.0.0.0:14317"}
  otlp_http: {listen: "0.0.0.0:14318"}
  {{- if .Values.kafka.brokers }}
  kafka: {{ toJson .Values.kafka }}
  {{- end }}
admin: {listen: "0.0.0.0:9464"}
kubernetes: {enabled: {{ .Values.kubernetes.enabled }}}
queue: {state_dir: /var/lib/otelk8s, max_bytes: {{ int64 .Values.queue.maxBytes | quote }}}
{{- if or .Values.endpoint (not .Values.config.exporters) }}
exporters:
  default:
    endpoint: {{ required "set endpoint to your OTLP backend's URL" .Values.endpoint | quote }}
    protocol: {{ .Values.protocol }}
    signals: {{ toJson .Values.signals }}
{{- end }}
{{- end }}

{{- define "otelk8s.config" -}}
{{- mergeOverwrite (include "otelk8s.defaults" . | fromYaml) .Values.config | toYaml -}}
{{- end }}
