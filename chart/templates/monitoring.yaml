{{- $name := include "outrider.sidecarName" . }}
{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels: {{- merge dict .Values.podMonitor.labels (include "outrider.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- .Values.podMonitor.podLabels | default (dict "app.kubernetes.io/instance" .Release.Name) | toYaml | nindent 6 }}
  podMetricsEndpoints:
    - port: outrider-ops
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- /* Each release has its own copy of the rules, which must not fire for the others. */}}
{{- $scope := printf `namespace="%s"` .Release.Namespace }}
{{- if .Values.podMonitor.enabled }}
  {{- $scope = printf `job="%s/%s"` .Release.Namespace $name }}
{{- end }}
{{- $alerts := .Files.Get "alerts.yaml" | fromYaml }}
{{- range $alerts.groups }}
  {{- range .rules }}
    {{- $_ := set . "expr" (regexReplaceAll `\boutrider_\w+` .expr (printf "${0}{%s}" $scope)) }}
  {{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- merge dict .Values.prometheusRule.labels (include "outrider.labels" . | fromYaml) | toYaml | nindent 4 }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
