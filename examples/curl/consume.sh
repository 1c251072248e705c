#!/bin/sh
# Pulls orders one at a time, and acks or nacks each. It needs jq.
set -eu

call() {
    curl --silent --show-error --fail --retry 5 --retry-connrefused --json "$2" \
        "${OUTRIDER_URL:-http://127.0.0.1:7600}/v1/subscriptions/orders/$1"
}

field() {
    printf '%s' "$pulled" | jq --exit-status --raw-output --compact-output ".messages[0] | $1"
}

while true; do
    pulled=$(call 'pull?max=1&wait=20s' '')
    field .receipt >/dev/null || continue
    if total=$(field '.value.total?'); then
        printf 'charged %s: %s\n' "$(field .key)" "$total"
        call ack "$(field '{receipts: [.receipt]}')" >/dev/null
    else
        call nack "$(field '{receipts: [.receipt], error: "the order has no total"}')" >/dev/null
    fi
done
