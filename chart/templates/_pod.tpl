{{/* What the pods of the workload and of the drain Job have in common. It ends in `volumes`. */}}
{{- define "outrider.podBase" -}}
{{- range .Values.pod.volumes }}
  {{- if hasPrefix "outrider-" .name }}
    {{- fail (printf "pod.volumes: names that start with outrider- are the chart's own: rename %s" .name) }}
  {{- end }}
{{- end }}
{{- with omit .Values.pod "labels" "annotations" "restartPolicy" "initContainers" "containers" "volumes" }}
{{- toYaml . }}
{{- end }}
volumes:
  {{- include "outrider.volumes" . | nindent 2 }}
  {{- with .Values.pod.volumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
