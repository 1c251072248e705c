{{/* The name of the workload. A StatefulSet's may have 52 characters. */}}
{{- define "outrider.name" -}}
{{ .Release.Name | trunc 52 | trimSuffix "-" }}
{{- end }}

{{/* The name of what belongs to the sidecar. An alias keeps two dependencies apart. */}}
{{- define "outrider.sidecarName" -}}
{{ .Release.Name }}-{{ .Chart.Name }}
{{- end }}

{{- define "outrider.selector" -}}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: application
{{- end }}

{{- define "outrider.labels" -}}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}
