{{- if and .Values.workload.enabled (eq .Values.workload.kind "StatefulSet") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "outrider.name" . }}-pods
  labels: {{- include "outrider.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "outrider.selector" . | nindent 4 }}
{{- end }}
{{- if and .Values.workload.enabled .Values.app.enabled .Values.app.ports }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "outrider.name" . | quote }}
  labels: {{- include "outrider.labels" . | nindent 4 }}
spec:
  selector: {{- include "outrider.selector" . | nindent 4 }}
  ports:
    {{- range .Values.app.ports }}
    - name: {{ .name | default (printf "port-%d" (int .containerPort)) | quote }}
      port: {{ .containerPort }}
      protocol: {{ .protocol | default "TCP" }}
    {{- end }}
{{- end }}
