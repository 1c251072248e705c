# Name the application and the brokers, then: systemctl enable --now outrider
# `outrider settings` lists every setting, and `outrider check --config FILE` tries them.

# app: billing

# kafka:
#   bootstrap.servers: kafka-1:9092,kafka-2:9092

journal:
  path: /var/lib/outrider/journal

# subscriptions:
#   - name: orders
#     topics: [orders]
#     push: http://127.0.0.1:8080/orders
