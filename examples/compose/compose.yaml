# Kafka, examples/billing.py and its sidecar. docs/install.md says what to try.
name: outrider-example

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data

  outrider:
    build: ../..
    command:
      - run
      - --config=/etc/outrider/billing.yaml
      - --set=journal.ephemeral=false # The journal is on a named volume, which lasts.
      - --set=listen=0.0.0.0:7600 # For the port below. Off loopback, the API needs a token.
      - --set=token=$${OUTRIDER_TOKEN}
    environment:
      OUTRIDER_BROKERS: kafka:9092
      OUTRIDER_TOKEN: ${OUTRIDER_TOKEN:?choose a token for the API}
    ports:
      - 127.0.0.1:7600:7600
    volumes:
      - ../billing.yaml:/etc/outrider/billing.yaml:ro
      - journal:/var/lib/outrider
    depends_on: [kafka]
    stop_grace_period: 30s

  # It shares the sidecar's loopback, as in a pod. So it also starts after it, and stops before it.
  billing:
    image: python:3-slim
    command: [python, /billing.py]
    init: true
    network_mode: service:outrider
    volumes:
      - ../billing.py:/billing.py:ro

volumes:
  kafka:
  journal:
