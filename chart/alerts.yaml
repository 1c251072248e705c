# Prometheus's alert rules for Outrider. docs/runbook.md says what to do about each.
# The chart adds a selector to every outrider_ metric here, so none may have one of its own.
groups:
  - name: outrider
    rules:
      - alert: OutriderDown
        expr: up == 0 and on (job, instance) last_over_time(outrider_build_info[1h])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The sidecar at {{ $labels.instance }} does not answer."

      - alert: OutriderKafkaUnreachable
        expr: outrider_kafka_reachable == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The sidecar at {{ $labels.instance }} reaches no Kafka broker."

      - alert: OutriderJournalOld
        expr: outrider_journal_oldest_seconds > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A message at {{ $labels.instance }} has waited {{ $value | humanizeDuration }} for Kafka."

      # A lone topic is refused at 82% of the quota.
      - alert: OutriderJournalNearlyFull
        expr: outrider_journal_bytes / outrider_journal_max_bytes > 0.6
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The journal at {{ $labels.instance }} is at {{ $value | humanizePercentage }} of its quota."

      # Publishing is refused under 48 MiB.
      - alert: OutriderJournalDiskFailing
        expr: outrider_journal_writable == 0 or outrider_journal_disk_free_bytes < 96 * 2^20
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The journal's volume at {{ $labels.instance }} is nearly full, or fails."

      - alert: OutriderJournalDamaged
        expr: outrider_journal_damaged == 1
        labels: {severity: critical}
        annotations:
          summary: "The journal at {{ $labels.instance }} was damaged, and messages may be missing."

      # The gauge shows letters that a pod made before its first scrape, or after its last. The
      # counter shows those that come while others are being resolved.
      - alert: OutriderNewDeadLetters
        expr: |
          max by (namespace, job) (outrider_dead_letters)
            - min by (namespace, job) (min_over_time(outrider_dead_letters[15m])) > 0
          or sum by (namespace, job) (increase(outrider_dead_letters_parked_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has new dead letters."

      - alert: OutriderDeadLettersBlocked
        expr: outrider_dead_letters_blocked == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The sidecar at {{ $labels.instance }} cannot write its dead-letter topic."

      - alert: OutriderDeadLettersExpiring
        expr: max by (namespace, job) (outrider_dead_letters_expiring) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Kafka will delete the dead letters of {{ $labels.job }}."

      - alert: OutriderBreakerOpen
        expr: max by (namespace, job, subscription) (outrider_subscription_breaker_open) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} fails every message of {{ $labels.subscription }}."

      # The default retries end within 11 minutes.
      - alert: OutriderMessageUnacked
        expr: max by (namespace, job, subscription) (outrider_subscription_oldest_unacked_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message of {{ $labels.subscription }} in {{ $labels.job }} has been unacked for {{ $value | humanizeDuration }}."

      # They are found as a pod starts, so the counter may never be seen to rise.
      - alert: OutriderRecordsMissed
        expr: |
          outrider_subscription_missed_records_total > 0
          unless outrider_subscription_missed_records_total == outrider_subscription_missed_records_total offset 1h
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted records before {{ $labels.subscription }} in {{ $labels.job }} had read them."

      - alert: OutriderTransactionsStuck
        expr: outrider_transactions_stuck > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The sidecar at {{ $labels.instance }} has stuck transactions: {{ $value }}."

      - alert: OutriderOutboxNotRelayed
        expr: max by (namespace, job) (outrider_outbox_relaying) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No pod of {{ $labels.job }} relays the outbox table."

      - alert: OutriderOutboxOld
        expr: max by (namespace, job) (outrider_outbox_oldest_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A row in the outbox of {{ $labels.job }} has waited {{ $value | humanizeDuration }}."

      - alert: OutriderMirrorLagging
        expr: max by (namespace, job, subscription) (outrider_mirror_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The mirror {{ $labels.subscription }} of {{ $labels.job }} is {{ $value | humanizeDuration }} behind."

      - alert: OutriderMirrorRefused
        expr: max by (namespace, job, subscription) (outrider_mirror_refused) == 1
        labels: {severity: critical}
        annotations:
          summary: "The mirror {{ $labels.subscription }} of {{ $labels.job }} cannot tell the sites apart, and copies nothing."
