# A Deployment without a disk, whose application writes its messages to an outbox table.
image:
  repository: registry.example.com/outrider

app:
  image: registry.example.com/shop:2.0.0

workload:
  kind: Deployment
  replicas: 3

secrets: [database]

config:
  kafka:
    bootstrap.servers: kafka.example.com:9092
  outbox:
    url: ${file:/run/secrets/database/url}
