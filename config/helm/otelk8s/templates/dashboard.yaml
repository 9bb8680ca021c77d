{{- if (.Values.grafanaDashboard).enabled }}
{{- $labels := .Values.grafanaDashboard.labels | default (dict "grafana_dashboard" "1") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "otelk8s.name" . }}-dashboard
  labels: {{ include "otelk8s.textMap" (merge (include "otelk8s.labels" . | fromYaml) $labels) }}
data:
  otelk8s.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
