# docs/operations.md says what to do about each of these.
groups:
  - name: router
    rules:
      - alert: RouterDown
        expr: up{job="router"} == 0 or absent(up{job="router"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A router does not answer Prometheus.

      - alert: RouterNotReady
        expr: min by (group, instance) (router_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A router cannot take or deliver messages.

      - alert: RouterFallingBehind
        # Over five minutes' work is waiting, and more than there was.
        expr: >
          sum by (group) (router_lag) > 300 * sum by (group) (rate(router_inputs_total[10m])) + 100
          and sum by (group) (router_lag) >= sum by (group) (router_lag offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The backlog is large and not shrinking.

      - alert: RouterDeadLetters
        expr: sum by (group) (increase(router_messages_total{status="unreadable"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages went to the dead letters.

      - alert: RouterSpooling
        expr: sum by (group) (increase(router_kafka_spooled_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Kafka refused messages, which are now in the spool.

      - alert: RouterOffsetsReset
        expr: sum by (group) (increase(router_kafka_offset_resets_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka no longer had the records that were next.

      - alert: RouterPartitionBlocked
        expr: sum by (group) (router_kafka_blocked_partitions) > 0
        labels: {severity: critical}
        annotations:
          summary: A partition is paused at a damaged batch.

      - alert: RouterReloadRefused
        expr: max by (group, instance) (router_reload_failed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The files on disk are bad, and a restart would fail.

      - alert: RouterRestarting
        expr: >
          sum by (job, instance) (increase(router_worker_restarts_total[15m])) > 2
          or max by (job, instance) (changes(process_start_time_seconds{job="router"}[15m])) > 2
        labels: {severity: warning}
        annotations:
          summary: A router or its workers keep restarting.

      - alert: RouterModelsDiffer
        expr: count by (group) (count by (group, model) (router_model_info)) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Members of one group use different models.

      # The drift alerts need 200 messages in six hours, or chance alone would set them off.
      - alert: RouterUnknownWords
        expr: >
          sum by (group) (rate(router_unknown_words_total[6h]))
          / sum by (group) (rate(router_words_read_sum[6h]))
          > max by (group) (router_training_unknown_ratio) + 0.1
          and sum by (group) (increase(router_words_read_count[6h])) >= 200
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Far more words are unknown than in training.

      - alert: RouterFallbackShare
        expr: >
          sum by (group) (rate(router_messages_total{decided_by=~"svm|forced_choice"}[6h]))
          / sum by (group) (rate(router_words_read_count[6h]))
          > max by (group) (router_training_fallback_ratio) + 0.2
          and sum by (group) (increase(router_words_read_count[6h])) >= 200
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Far fewer messages halt early than in training.

      # These two compare the last hour with the day before it. The margin is wider for few
      # messages, so that chance alone does not set them off.
      - alert: RouterUnrouted
        expr: >
          abs(
            sum by (group) (increase(router_messages_total{status="unrouted"}[1h]))
            / sum by (group) (increase(router_messages_total[1h]))
            - sum by (group) (increase(router_messages_total{status="unrouted"}[1d] offset 1h))
            / sum by (group) (increase(router_messages_total[1d] offset 1h))
          ) > 0.1 + 1 / sqrt(sum by (group) (increase(router_messages_total[1h])))
          and sum by (group) (increase(router_messages_total[1h])) >= 50
          and sum by (group) (increase(router_messages_total[1d] offset 1h)) >= 200
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The share of messages that fit no topic has changed.

      - alert: RouterTopicShift
        expr: >
          sum by (group, topic) (increase(router_messages_total{status="routed"}[1h]))
          / on (group) group_left sum by (group) (increase(router_messages_total[1h]))
          - (
            sum by (group, topic) (increase(router_messages_total{status="routed"}[1d] offset 1h))
            or 0 * sum by (group, topic) (router_messages_total{status="routed"})
          ) / on (group) group_left sum by (group) (increase(router_messages_total[1d] offset 1h))
          > on (group) group_left 0.15 + 1 / sqrt(sum by (group) (increase(router_messages_total[1h])))
          and on (group) sum by (group) (increase(router_messages_total[1h])) >= 50
          and on (group) sum by (group) (increase(router_messages_total[1d] offset 1h)) >= 200
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A topic takes far more of the messages than it did.

      - alert: RouterRuleTakesOver
        expr: >
          sum by (group, rule) (increase(router_rule_hits_total[1h]))
          / on (group) group_left sum by (group) (increase(router_messages_total[1h])) > 0.9
          and on (group) sum by (group) (increase(router_messages_total[1h])) >= 50
        for: 15m
        labels: {severity: info}
        annotations:
          summary: One rule matches nearly every message.

      - alert: RouterUrgentSurge
        expr: >
          sum by (group) (increase(router_urgent_total[15m]))
          > 10 + 5 * sum by (group) (increase(router_urgent_total[6h])) / 24
        labels: {severity: warning}
        annotations:
          summary: Far more messages are urgent than usual.

      - alert: RouterRepeats
        expr: >
          sum by (group) (increase(router_repeats_total[1h]))
          / sum by (group) (increase(router_messages_total[1h])) > 0.5
          and sum by (group) (increase(router_messages_total[1h])) >= 50
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most messages are repeats.

      - alert: RouterCorrections
        expr: >
          max by (group) (sum by (group, instance, worker) (increase(router_corrections_total[6h])))
          > 10 + 0.1 * sum by (group) (increase(router_messages_total[6h]))
        for: 15m
        labels: {severity: info}
        annotations:
          summary: People correct many messages.

      - alert: RouterCorrectionsWaiting
        expr: max by (group) (router_corrections_waiting) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Corrections name a topic that the model lacks.

      - alert: RouterLearningBlocked
        expr: max by (group) (router_learning_blocked) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Corrections are not being learned.

      - alert: RouterModelNotFetched
        expr: max by (group, instance) (router_model_fetch_failed) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A router gets no usable model from its URL.

      - alert: RouterWebhookRefusing
        expr: sum by (group) (increase(router_webhook_spooled_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A webhook refused messages, which are now in the spool.
