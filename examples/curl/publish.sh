#!/bin/sh
# Publishes an order. The Idempotency-Key makes curl's retries safe.
set -eu

curl --silent --show-error --fail-with-body --retry 5 --retry-connrefused --max-time 15 \
    "${OUTRIDER_URL:-http://127.0.0.1:7600}/v1/topics/orders/messages" \
    --header 'Outrider-Key: order-17' \
    --header "Idempotency-Key: $(od -An -N16 -tx1 /dev/urandom | tr -d ' ')" \
    --json '{"total": 19.99}'
