# Outrider alone, copying a topic from this site to another. The second pod is for failover.
image:
  repository: registry.example.com/outrider

app:
  enabled: false

workload:
  kind: Deployment
  replicas: 2

secrets: [kafka-west]

config:
  site: east
  kafka:
    bootstrap.servers: kafka.east.example.com:9092
  subscriptions:
    - name: to-west
      topics: [orders]
      mirror:
        kafka:
          bootstrap.servers: kafka.west.example.com:9093
          security.protocol: sasl_ssl
          sasl.mechanism: SCRAM-SHA-512
          sasl.username: east
          sasl.password: ${file:/run/secrets/kafka-west/password}
