{{- if .Values.workload.enabled }}
{{- $kind := .Values.workload.kind }}
{{- if .Values.app.enabled }}
  {{- $_ := required "app.image: name your application's image, or set app.enabled to false to run Outrider alone" .Values.app.image }}
{{- else if eq $kind "Job" }}
  {{- fail "app.enabled: a Job of Outrider alone would never end: use workload.kind Deployment" }}
{{- end }}
{{- $main := .Values.app.enabled | ternary (.Values.app.name | default "app") "outrider" }}
{{- if hasKey .Values.pod "terminationGracePeriodSeconds" }}
  {{- fail "pod.terminationGracePeriodSeconds follows from workload.appStopSeconds and config.shutdown.timeout: set those" }}
{{- end }}
apiVersion: {{ eq $kind "Job" | ternary "batch/v1" "apps/v1" }}
kind: {{ $kind }}
metadata:
  name: {{ include "outrider.name" . | quote }}
  labels: {{- include "outrider.labels" . | nindent 4 }}
spec:
  {{- if ne $kind "Job" }}
  {{- if not (kindIs "invalid" .Values.workload.replicas) }}
  replicas: {{ int .Values.workload.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "outrider.selector" . | nindent 6 }}
  {{- end }}
  {{- if eq $kind "StatefulSet" }}
  serviceName: {{ include "outrider.name" . }}-pods
  podManagementPolicy: Parallel
  {{- with include "outrider.claimTemplate" . }}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  volumeClaimTemplates: {{- nindent 4 . }}
  {{- end }}
  {{- end }}
  template:
    metadata:
      labels: {{- merge (include "outrider.selector" . | fromYaml) (.Values.pod.labels | default dict) | toYaml | nindent 8 }}
      {{- $default := dict "kubectl.kubernetes.io/default-container" $main }}
      annotations: {{- merge dict (.Values.pod.annotations | default dict) $default | toYaml | nindent 8 }}
    spec:
      restartPolicy: {{ .Values.pod.restartPolicy | default (eq $kind "Job" | ternary "Never" "Always") }}
      terminationGracePeriodSeconds: {{ include "outrider.gracePeriod" . }}
      {{- if .Values.app.enabled }}
      initContainers:
        {{- include "outrider.container" . | nindent 8 }}
        {{- with .Values.pod.initContainers }}{{ toYaml . | nindent 8 }}{{ end }}
      containers:
        - name: {{ quote $main }}
          {{- omit .Values.app "enabled" "name" "env" | toYaml | nindent 10 }}
          env:
            {{- include "outrider.env" . | nindent 12 }}
            {{- with .Values.app.env }}{{ toYaml . | nindent 12 }}{{ end }}
      {{- else }}
      initContainers: {{- .Values.pod.initContainers | default list | toYaml | nindent 8 }}
      containers:
        {{- omit (include "outrider.container" . | fromYamlArray | first) "restartPolicy" | list | toYaml | nindent 8 }}
      {{- end }}
        {{- with .Values.pod.containers }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- include "outrider.podBase" . | nindent 6 }}
{{- end }}
