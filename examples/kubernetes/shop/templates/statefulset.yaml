apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ .Release.Name }}}
  volumeClaimTemplates:
    {{- include "outrider.claimTemplate" . | nindent 4 }}
  template:
    metadata:
      labels: {app.kubernetes.io/instance: {{ .Release.Name }}}
    spec:
      terminationGracePeriodSeconds: {{ include "outrider.gracePeriod" . }}
      securityContext:
        fsGroup: 65532 # Lets the sidecar write to its claim.
      initContainers:
        {{- include "outrider.container" . | nindent 8 }}
      containers:
        - name: shop
          image: registry.example.com/shop:2.0.0
          env:
            {{- include "outrider.env" . | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        {{- include "outrider.volumes" . | nindent 8 }}
