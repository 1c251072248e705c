{{- $name := include "outrider.name" . }}
{{- $workload := .Values.workload }}
{{- range $ordinal := .Values.drain.ordinals }}
{{- $ordinal = int $ordinal }}
{{- if not (and $workload.enabled (include "outrider.persistent" $)) }}
  {{- fail "drain.ordinals is for the claims of this chart's StatefulSet: drain them before you change workload or journal.persistent" }}
{{- end }}
{{- if lt $ordinal (int $workload.replicas) }}
  {{- fail (printf "drain.ordinals: pod %s-%d is among workload.replicas, and sends its own journal: remove %d" $name $ordinal $ordinal) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so each upgrade replaces it. */}}
  name: {{ trunc 45 $name | trimSuffix "-" }}-drain-{{ $ordinal }}-r{{ $.Release.Revision }}
  labels:
    {{- include "outrider.labels" $ | nindent 4 }}
    app.kubernetes.io/component: drain
spec:
  {{- /* The first tries can find the journal still locked by the pod that is stopping. */}}
  backoffLimit: 10
  template:
    metadata:
      {{- $labels := dict "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" "drain" }}
      labels: {{- merge $labels ($.Values.pod.labels | default dict) | toYaml | nindent 8 }}
      annotations: {{- toYaml $.Values.pod.annotations | nindent 8 }}
    spec:
      restartPolicy: Never
      containers:
        - {{ include "outrider.containerBase" $ | indent 10 | trim }}
          args: [drain, --config, /etc/outrider/outrider.yaml, --timeout, {{ quote $.Values.drain.timeout }}]
      {{- include "outrider.podBase" $ | nindent 6 }}
        - name: outrider-journal
          persistentVolumeClaim: {claimName: outrider-journal-{{ $name }}-{{ $ordinal }}}
{{- end }}
