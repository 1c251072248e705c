# promtool test rules monitoring/alerts_test.yaml
# The instance or job "ill" must fire, and "well" must not.
rule_files: [alerts.yaml]
tests:
  - name: a sidecar that stops answering, and no other kind of target
    interval: 1m
    input_series:
      - {series: 'up{job="a", instance="ill"}', values: 1 0x10}
      - {series: 'outrider_build_info{job="a", instance="ill"}', values: 1 stale}
      - {series: 'up{job="database", instance="well"}', values: 1 0x10}
    alert_rule_test:
      - {alertname: OutriderDown, eval_time: 4m}
      - alertname: OutriderDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: ill}
            exp_annotations: {summary: The sidecar at ill does not answer.}

  - name: an outage of Kafka, but not a short one
    interval: 1m
    input_series:
      - {series: 'outrider_kafka_reachable{instance="ill"}', values: 0x10}
      - {series: 'outrider_kafka_reachable{instance="well"}', values: 1x8 0 0}
      - {series: 'outrider_journal_oldest_seconds{instance="ill"}', values: 0+60x10}
      - {series: 'outrider_journal_oldest_seconds{instance="well"}', values: 0x8 60 120}
    alert_rule_test:
      - alertname: OutriderKafkaUnreachable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: The sidecar at ill reaches no Kafka broker.}
      - alertname: OutriderJournalOld
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: A message at ill has waited 10m 0s for Kafka.}

  - name: a journal, before it refuses a lone topic at 82%
    interval: 1m
    input_series:
      - {series: 'outrider_journal_bytes{instance="ill"}', values: 70x5}
      - {series: 'outrider_journal_bytes{instance="well"}', values: 50x5}
      - {series: 'outrider_journal_max_bytes{instance="ill"}', values: 100x5}
      - {series: 'outrider_journal_max_bytes{instance="well"}', values: 100x5}
    alert_rule_test:
      - alertname: OutriderJournalNearlyFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations: {summary: The journal at ill is at 70% of its quota.}

  - name: a volume that fails, one that fills, and damage
    interval: 1m
    input_series:
      - {series: 'outrider_journal_writable{instance="ill"}', values: 0x5}
      - {series: 'outrider_journal_writable{instance="well"}', values: 1x5}
      - {series: 'outrider_journal_disk_free_bytes{instance="filling"}', values: 60000000x5}
      - {series: 'outrider_journal_disk_free_bytes{instance="well"}', values: 200000000x5}
      - {series: 'outrider_journal_damaged{instance="ill"}', values: 1x5}
      - {series: 'outrider_journal_damaged{instance="well"}', values: 0x5}
    alert_rule_test:
      - alertname: OutriderJournalDiskFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations: {summary: "The journal's volume at ill is nearly full, or fails."}
          - exp_labels: {severity: critical, instance: filling}
            exp_annotations: {summary: "The journal's volume at filling is nearly full, or fails."}
      - alertname: OutriderJournalDamaged
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations: {summary: "The journal at ill was damaged, and messages may be missing."}

  - name: new dead letters, once for all pods, but not old ones that a new pod finds
    interval: 1m
    input_series:
      - {series: 'outrider_dead_letters{job="ill", instance="1"}', values: 0x4 1x30}
      - {series: 'outrider_dead_letters{job="ill", instance="2"}', values: 0x4 1x30}
      - {series: 'outrider_dead_letters{job="well", instance="1"}', values: 7x4 stale}
      - {series: 'outrider_dead_letters{job="well", instance="2"}', values: _x5 7x30}
      - {series: 'outrider_dead_letters{job="replaying"}', values: 90-1x35}
      - {series: 'outrider_dead_letters_parked_total{job="replaying"}', values: 0x4 1x30}
    alert_rule_test:
      - alertname: OutriderNewDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: ill}
            exp_annotations: {summary: ill has new dead letters.}
          - exp_labels: {severity: warning, job: replaying}
            exp_annotations: {summary: replaying has new dead letters.}
      - {alertname: OutriderNewDeadLetters, eval_time: 25m}

  - name: a dead-letter topic that stays blocked, or expires its records
    interval: 1m
    input_series:
      - {series: 'outrider_dead_letters_blocked{instance="ill"}', values: 1x10}
      - {series: 'outrider_dead_letters_blocked{instance="well"}', values: 0x8 1 1}
      - {series: 'outrider_dead_letters_expiring{job="ill"}', values: 1x10}
      - {series: 'outrider_dead_letters_expiring{job="well"}', values: 0x10}
    alert_rule_test:
      - alertname: OutriderDeadLettersExpiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: ill}
            exp_annotations: {summary: Kafka will delete the dead letters of ill.}
      - alertname: OutriderDeadLettersBlocked
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: The sidecar at ill cannot write its dead-letter topic.}

  - name: a breaker that stays open and an old message, but not a restart or the usual retries
    interval: 1m
    input_series:
      - {series: 'outrider_subscription_breaker_open{job="ill", subscription="s"}', values: 1x30}
      - {series: 'outrider_subscription_breaker_open{job="well", subscription="s"}', values: 0x28 1 1}
      - {series: 'outrider_subscription_oldest_unacked_seconds{job="ill", subscription="s"}', values: 0+60x30}
      - {series: 'outrider_subscription_oldest_unacked_seconds{job="well", subscription="s"}', values: 660x30}
    alert_rule_test:
      - alertname: OutriderBreakerOpen
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: ill, subscription: s}
            exp_annotations: {summary: ill fails every message of s.}
      - alertname: OutriderMessageUnacked
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: ill, subscription: s}
            exp_annotations: {summary: A message of s in ill has been unacked for 30m 0s.}

  - name: records missed before the first scrape, for an hour
    interval: 1m
    input_series:
      - {series: 'outrider_subscription_missed_records_total{job="ill", subscription="s"}', values: 5x70}
      - {series: 'outrider_subscription_missed_records_total{job="well", subscription="s"}', values: 0x70}
    alert_rule_test:
      - alertname: OutriderRecordsMissed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: ill, subscription: s}
            exp_annotations: {summary: Kafka deleted records before s in ill had read them.}
      - {alertname: OutriderRecordsMissed, eval_time: 65m}

  - name: stuck transactions
    interval: 1m
    input_series:
      - {series: 'outrider_transactions_stuck{instance="ill"}', values: 2x5}
      - {series: 'outrider_transactions_stuck{instance="well"}', values: 0x5}
    alert_rule_test:
      - alertname: OutriderTransactionsStuck
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations: {summary: "The sidecar at ill has stuck transactions: 2."}

  - name: an outbox without a relay or with old rows, but not a standby or a failover
    interval: 1m
    input_series:
      - {series: 'outrider_outbox_relaying{job="ill", instance="1"}', values: 0x10}
      - {series: 'outrider_outbox_relaying{job="well", instance="1"}', values: 1x9 0}
      - {series: 'outrider_outbox_relaying{job="well", instance="2"}', values: 0x10}
      - {series: 'outrider_outbox_oldest_seconds{job="ill"}', values: 0+60x10}
      - {series: 'outrider_outbox_oldest_seconds{job="well"}', values: 0x9 70}
    alert_rule_test:
      - alertname: OutriderOutboxNotRelayed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: ill}
            exp_annotations: {summary: No pod of ill relays the outbox table.}
      - alertname: OutriderOutboxOld
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: ill}
            exp_annotations: {summary: A row in the outbox of ill has waited 10m 0s.}

  - name: a mirror that stays behind, and one that refuses to copy
    interval: 1m
    input_series:
      - {series: 'outrider_mirror_lag_seconds{job="ill", subscription="s"}', values: 0+60x10}
      - {series: 'outrider_mirror_lag_seconds{job="well", subscription="s"}', values: 0x9 70}
      - {series: 'outrider_mirror_refused{job="ill", subscription="s"}', values: 1x10}
      - {series: 'outrider_mirror_refused{job="well", subscription="s"}', values: 0x10}
    alert_rule_test:
      - alertname: OutriderMirrorLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: ill, subscription: s}
            exp_annotations: {summary: The mirror s of ill is 10m 0s behind.}
      - alertname: OutriderMirrorRefused
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, job: ill, subscription: s}
            exp_annotations: {summary: "The mirror s of ill cannot tell the sites apart, and copies nothing."}
