# helm install billing ./chart --values examples/kubernetes/billing.yaml
image:
  repository: registry.example.com/outrider

app:
  image: registry.example.com/billing:1.4.2
  ports:
    - {name: http, containerPort: 8080}

workload:
  replicas: 3

secrets: [kafka-login]

config:
  kafka:
    bootstrap.servers: kafka.example.com:9093
    security.protocol: sasl_ssl
    sasl.mechanism: SCRAM-SHA-512
    sasl.username: billing
    sasl.password: ${file:/run/secrets/kafka-login/password}
  subscriptions:
    - name: orders
      topics: [orders]
      push: http://127.0.0.1:8080/orders
  log:
    format: json
