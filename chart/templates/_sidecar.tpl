{{/*
The parts of a pod. A chart that depends on this one may include all but the first with its own
context, or with .Subcharts.ALIAS if the dependency has an alias.
*/}}

{{/* What the sidecar and the drain Job have in common. */}}
{{- define "outrider.containerBase" -}}
{{- range .Values.sidecar.volumeMounts }}
  {{- if regexMatch `^/(var/lib|etc)/outrider(/|$)` (clean (printf "/%s" .mountPath)) }}
    {{- fail (printf "sidecar.volumeMounts: %s would cover the journal or the settings: choose another path" .mountPath) }}
  {{- end }}
{{- end -}}
name: outrider
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- toYaml .Values.sidecar.securityContext | nindent 2 }}
resources: {{- toYaml .Values.sidecar.resources | nindent 2 }}
{{- with .Values.sidecar.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
env:
  {{- with .Values.sidecar.env }}{{ toYaml . | nindent 2 }}{{ end }}
  - name: OUTRIDER_CONFIG
    value: /etc/outrider/outrider.yaml
  {{- /* Settings are read once, so a change must replace the pod, in a parent chart too. */}}
  - name: SETTINGS_CHECKSUM
    value: {{ include "outrider.settings" . | sha256sum | quote }}
volumeMounts:
  - {name: outrider-settings, mountPath: /etc/outrider, readOnly: true}
  - {name: outrider-journal, mountPath: /var/lib/outrider}
  {{- range $index, $name := .Values.secrets }}
  - {name: outrider-secret-{{ $index }}, mountPath: /run/secrets/{{ $name }}, readOnly: true}
  {{- end }}
  {{- with .Values.sidecar.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* An item of `initContainers`. */}}
{{- define "outrider.container" -}}
{{- with .Subcharts.outrider | default . -}}
- {{ include "outrider.containerBase" . | indent 2 | trim }}
  restartPolicy: Always
  args:
    - run
    - --config
    - /etc/outrider/outrider.yaml
    {{- /* An upgrade to claims rewrites the ConfigMap while pods without one still run. */}}
    {{- if not (include "outrider.persistent" .) }}
    - --set
    - journal.ephemeral=true
    {{- end }}
  ports:
    - {name: outrider-ops, containerPort: {{ include "outrider.opsPort" . }}}
  {{- /* The application starts once this passes. Saving a damaged journal can take minutes. */}}
  startupProbe:
    httpGet: {path: /readyz, port: outrider-ops}
    periodSeconds: 1
    failureThreshold: 600
  readinessProbe:
    httpGet: {path: /readyz, port: outrider-ops}
    timeoutSeconds: 5
  livenessProbe:
    httpGet: {path: /healthz, port: outrider-ops}
    timeoutSeconds: 5
    failureThreshold: 6
  lifecycle:
    preStop:
      exec: {command: [outrider, quiesce]}
{{- end }}
{{- end }}

{{/* Items of `volumes`. */}}
{{- define "outrider.volumes" -}}
{{- with .Subcharts.outrider | default . -}}
- name: outrider-settings
  configMap: {name: {{ include "outrider.sidecarName" . }}}
{{- range $index, $name := .Values.secrets }}
- name: outrider-secret-{{ $index }}
  secret: {secretName: {{ quote $name }}}
{{- end }}
{{- if not (include "outrider.persistent" .) }}
- name: outrider-journal
  emptyDir: {sizeLimit: {{ .Values.journal.size }}}
{{- end }}
{{- end }}
{{- end }}

{{/* An item of a StatefulSet's `volumeClaimTemplates`, if the journal is persistent. */}}
{{- define "outrider.claimTemplate" -}}
{{- with .Subcharts.outrider | default . }}
{{- if include "outrider.persistent" . -}}
- metadata: {name: outrider-journal}
  spec:
    accessModes: [ReadWriteOnce]
    {{- with .Values.journal.storageClassName }}
    storageClassName: {{ quote . }}
    {{- end }}
    resources:
      requests: {storage: {{ .Values.journal.size }}}
{{- end }}
{{- end }}
{{- end }}

{{/*
The pod's terminationGracePeriodSeconds. The sidecar gets its signal only when the application has
stopped and preStop has returned, and each of its two steps may take shutdown.timeout.
*/}}
{{- define "outrider.gracePeriod" -}}
{{- with .Subcharts.outrider | default . }}
{{- $timeout := get (include "outrider.given" . | fromJson) "shutdown.timeout" | default "25s" | include "outrider.seconds" }}
{{- add (max .Values.workload.appStopSeconds $timeout) $timeout 5 }}
{{- end }}
{{- end }}

{{/* An item of the application's `env`. */}}
{{- define "outrider.env" -}}
{{- with .Subcharts.outrider | default . }}
{{- $listen := get (include "outrider.given" . | fromJson) "listen" | default "127.0.0.1:7600" | toString -}}
- name: OUTRIDER_URL
  {{- if hasPrefix "unix:" $listen }}
  value: {{ quote $listen }}
  {{- else }}
  value: {{ print "http://" ($listen | replace "0.0.0.0" "127.0.0.1" | replace "[::]" "[::1]") | quote }}
  {{- end }}
{{- end }}
{{- end }}
