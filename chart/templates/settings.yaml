apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "outrider.sidecarName" . }}
  labels: {{- include "outrider.labels" . | nindent 4 }}
data:
  outrider.yaml: | {{- include "outrider.settings" . | nindent 4 }}
