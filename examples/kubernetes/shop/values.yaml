outrider:
  workload:
    enabled: false
  # With false, this could be a Deployment, and each publish would wait for Kafka.
  journal:
    persistent: true
  image:
    repository: registry.example.com/outrider
  config:
    kafka:
      bootstrap.servers: kafka.example.com:9092
