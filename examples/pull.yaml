# The sidecar of the consumers that pull. Try it without Kafka: outrider dev --config examples/pull.yaml
app: billing
subscriptions:
  - name: orders
    topics: [orders]
    retry: {attempts: 3, delay: 200ms} # Impatient, to be watched. The defaults are 8 and 5s.
