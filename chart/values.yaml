# docs/kubernetes.md is the guide to these values.

# The application's container. It takes any field of a Kubernetes container, and gets the
# sidecar's address in OUTRIDER_URL. Its `ports` get a Service.
app:
  # With false, Outrider runs alone, as a mirror or an outbox relay may.
  enabled: true
  image: ""
  securityContext: &restricted
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}

# Outrider's settings, as in docs/settings.md. `app` defaults to the release's name.
# journal.path, journal.max_size and journal.ephemeral follow from `journal` below.
config: {}
#  kafka:
#    bootstrap.servers: kafka:9092
#    sasl.password: ${file:/run/secrets/kafka-login/password}
#  subscriptions:
#    - {name: orders, topics: [orders], push: "http://127.0.0.1:8080/orders"}

# Names of Secrets. The sidecar alone sees each of their keys, as /run/secrets/NAME/KEY.
secrets: []

workload:
  # With false, the chart only lends its templates to a chart that depends on it.
  enabled: true
  # StatefulSet, Deployment or Job.
  kind: StatefulSet
  # Set it to null to leave the number to an autoscaler.
  replicas: 1
  # How long the application needs to stop. The pod's grace period adds the sidecar's time.
  appStopSeconds: 30

journal:
  # Whether each pod has a claim that outlives it. Without one, every publish waits for Kafka.
  # By default a StatefulSet of this chart has, and nothing else.
  persistent: null
  # The volume's size, at least 512Mi. The journal's quota is worked out to fit it.
  size: 2Gi
  # Empty for the cluster's default class.
  storageClassName: ""

# The image that you built from the Dockerfile and pushed to your registry.
image:
  repository: outrider
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

sidecar:
  # Each subscription can add its `window`, 32 MiB by default, to the memory in use.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  securityContext:
    <<: *restricted
    runAsUser: 65532
    runAsGroup: 65532
    readOnlyRootFilesystem: true
  env: []
  envFrom: []
  volumeMounts: []

# Besides `labels` and `annotations`, fields of the pod's spec, such as serviceAccountName,
# imagePullSecrets, volumes, nodeSelector, affinity and tolerations.
pod:
  labels: {}
  annotations: {}
  securityContext:
    # Lets the sidecar write to its claim.
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch

# Both need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # Labels of the pods to scrape. Empty for app.kubernetes.io/instance: RELEASE.
  podLabels: {}
prometheusRule:
  enabled: false
  labels: {}

drain:
  # Ordinals of pods that a scale-down removed. A Job for each sends what its claim still holds.
  ordinals: []
  # A try ends when nothing has gone out for this long.
  timeout: 10m
