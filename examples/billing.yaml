# The sidecar of billing.py. Try it without Kafka: outrider dev --config examples/billing.yaml
app: billing
subscriptions:
  - name: orders
    topics: [orders]
    push: http://127.0.0.1:8080/orders
    retry: {attempts: 3, delay: 200ms} # Impatient, to be watched. The defaults are 8 and 5s.
