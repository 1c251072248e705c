{{/* A size of Kubernetes or of Outrider, in MiB, rounded up. */}}
{{- define "outrider.mebibytes" -}}
{{- $bytes := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 }}
{{- $text := toJson . | trimAll "\"" | nospace | lower | trimSuffix "b" }}
{{- if not (regexMatch `^[0-9.]+([kmgt]i?)?$` $text) }}
  {{- fail (printf "the chart works out the journal's quota from %v, so write it as a size such as 32MiB" .) }}
{{- end }}
{{- divf (mulf (regexFind `[0-9.]+` $text) (get $bytes (regexFind `[a-z]+` $text))) 1048576 | ceil | int64 }}
{{- end }}

{{/* A duration of Outrider, in seconds, rounded up. */}}
{{- define "outrider.seconds" -}}
{{- $units := dict "ms" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400 }}
{{- $text := toString . | nospace | lower }}
{{- if not (regexMatch `^([0-9.]+(ms|s|m|h|d))+$` $text) }}
  {{- fail (printf "the chart works out the grace period from %v, so write it as a duration such as 25s" .) }}
{{- end }}
{{- $seconds := 0 }}
{{- range regexFindAll `[0-9.]+[a-z]+` $text -1 }}
  {{- $seconds = addf $seconds (mulf (regexFind `[0-9.]+` .) (get $units (regexFind `[a-z]+` .))) }}
{{- end }}
{{- ceil $seconds | int64 }}
{{- end }}
