{{/* Puts each leaf of .value in the dict .into, under its dotted name. */}}
{{- define "outrider.flatten" -}}
{{- if or (kindIs "map" .value) (kindIs "slice" .value) }}
  {{- range $name, $value := .value }}
    {{- include "outrider.flatten" (dict "into" $.into "value" $value "name" (printf "%s.%v" $.name $name)) }}
  {{- end }}
{{- else if not (kindIs "invalid" .value) }}
  {{- $_ := set .into (trimPrefix "." .name) .value }}
{{- end }}
{{- end }}

{{/* `config` as JSON with dotted names, since Outrider takes nested and dotted ones alike. */}}
{{- define "outrider.given" -}}
{{- $given := dict }}
{{- include "outrider.flatten" (dict "into" $given "value" .Values.config "name" "") }}
{{- toJson $given }}
{{- end }}

{{/* "true" if the journal's volume outlives the pod, and otherwise empty. */}}
{{- define "outrider.persistent" -}}
{{- $workload := .Values.workload }}
{{- $asked := .Values.journal.persistent }}
{{- if and $asked $workload.enabled (ne $workload.kind "StatefulSet") }}
  {{- fail (printf "journal.persistent: a %s has no claim for each pod: use workload.kind StatefulSet" $workload.kind) }}
{{- end }}
{{- if kindIs "bool" $asked | ternary $asked (and $workload.enabled (eq $workload.kind "StatefulSet")) }}true{{ end }}
{{- end }}

{{/*
The journal's quota in MiB. The file system takes up to a tenth of the volume. The journal needs
64 MiB of free space and ballast, its record of recent messages, 64 MiB for an index of some
300,000 dead letters, and an eighth beyond the quota for files that are yet to be removed.
*/}}
{{- define "outrider.quota" -}}
{{- $volume := include "outrider.mebibytes" .Values.journal.size }}
{{- $tracking := get (include "outrider.given" . | fromJson) "publish.tracking_size" | default "32MiB" }}
{{- $room := sub (div (mul $volume 9) 10) (add 64 (include "outrider.mebibytes" $tracking) 64) }}
{{- if lt $room 256 }}
  {{- fail (printf "journal.size: %s leaves too little room for messages: raise it, to 512Mi at least" .Values.journal.size) }}
{{- end }}
{{- div (mul $room 8) 9 }}
{{- end }}

{{- define "outrider.opsPort" -}}
{{- $address := get (include "outrider.given" . | fromJson) "ops_listen" | default "0.0.0.0:7601" | toString }}
{{- if not (regexMatch `^(0\.0\.0\.0|\[::\]):[1-9][0-9]*$` $address) }}
  {{- fail (printf "config.ops_listen: the kubelet's probes cannot reach %s: use 0.0.0.0:PORT or [::]:PORT" $address) }}
{{- end }}
{{- splitList ":" $address | last }}
{{- end }}

{{/* Refuses a `config` that contradicts the volume, or would put a secret in a ConfigMap. */}}
{{- define "outrider.checkConfig" -}}
{{- range $name, $value := include "outrider.given" . | fromJson }}
  {{- $text := toString $value }}
  {{- if has $name (list "journal.path" "journal.max_size") }}
    {{- fail (printf "config.%s follows from the volume: remove it, and set the chart's journal.size" $name) }}
  {{- end }}
  {{- if and (eq $name "journal.ephemeral") (ne $text "true") (not (include "outrider.persistent" $)) }}
    {{- fail "config.journal.ephemeral: this volume dies with the pod, and acknowledged messages would die with it: remove the setting, or use a StatefulSet with journal.persistent" }}
  {{- end }}
  {{- /* What is left without the references. Their defaults are written out too. */}}
  {{- $written := regexReplaceAll `\$\{(?:file:[^}]*|\w+(?::-([^}]*))?)\}` $text "${1}" }}
  {{- $isSecret := regexMatch `(?i)(^token|password|secret|passphrase|key\.pem|(jaas|oauthbearer)\.config)$` $name }}
  {{- if or (and $isSecret $written) (regexMatch `://[^/]*:[^/]+@|[?&](ssl)?password=[^&]` $written) }}
    {{- fail (printf "config.%s would put a secret in a ConfigMap: name a Secret in `secrets`, and write ${file:/run/secrets/NAME/KEY}" $name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The settings file: `config`, and what follows from the other values. */}}
{{- define "outrider.settings" -}}
{{- include "outrider.checkConfig" . }}
{{- $journal := dict "path" "/var/lib/outrider/journal" "max_size" (printf "%sMiB" (include "outrider.quota" .)) }}
{{- if not (hasKey (include "outrider.given" . | fromJson) "journal.ephemeral") }}
  {{- $_ := set $journal "ephemeral" (not (include "outrider.persistent" .)) }}
{{- end }}
{{- $derived := dict "app" .Release.Name "ops_listen" "0.0.0.0:7601" "journal" $journal }}
{{- merge (deepCopy (.Values.config | default dict)) $derived | toYaml }}
{{- end }}
