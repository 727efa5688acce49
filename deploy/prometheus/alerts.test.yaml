# promtool test rules deploy/prometheus/alerts.test.yaml
# Beside each series that must fire there is a "fine" one that must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="router", instance="down"}', values: 1 0x20}
      - {series: 'up{job="router", instance="fine"}', values: 1 1 1 1 1 1 1 1 1 1 0 1}
      - {series: 'router_ready{group="a", instance="cut-off", worker="0"}', values: 1x20}
      - {series: 'router_ready{group="a", instance="cut-off", worker="1"}', values: 0x20}
      - {series: 'router_ready{group="a", instance="fine"}', values: 1x7 0 0 0 1x9}
      - {series: 'router_reload_failed{group="a", instance="stale"}', values: 1x20}
      - {series: 'router_reload_failed{group="a", instance="fine"}', values: 1x5 0x15}
      - {series: 'router_messages_total{group="a", status="unreadable"}', values: 0x5 1x15}
      - {series: 'router_messages_total{group="fine", status="unreadable"}', values: 4x20}
      - {series: 'router_kafka_spooled_total{group="a"}', values: 0x5 1x15}
      - {series: 'router_kafka_spooled_total{group="fine"}', values: 4x20}
      - {series: 'router_kafka_offset_resets_total{group="a"}', values: 0x5 1x15}
      - {series: 'router_kafka_offset_resets_total{group="fine"}', values: 4x20}
      - {series: 'router_kafka_blocked_partitions{group="a"}', values: 1x20}
      - {series: 'router_kafka_blocked_partitions{group="fine"}', values: 1x5 0x15}
      - {series: 'router_worker_restarts_total{job="router", instance="workers"}', values: 0+1x20}
      - {series: 'process_start_time_seconds{job="router", instance="alone"}', values: 0+60x20}
      - {series: 'process_start_time_seconds{job="router", instance="fine"}', values: 0x5 300x15}
    alert_rule_test:
      - alertname: RouterDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: router, instance: down}
            exp_annotations: {summary: A router does not answer Prometheus.}
      - alertname: RouterNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, group: a, instance: cut-off}
            exp_annotations: {summary: A router cannot take or deliver messages.}
      - alertname: RouterReloadRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, group: a, instance: stale}
            exp_annotations: {summary: "The files on disk are bad, and a restart would fail."}
      - alertname: RouterDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: Messages went to the dead letters.}
      - alertname: RouterSpooling
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: "Kafka refused messages, which are now in the spool."}
      - alertname: RouterOffsetsReset
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, group: a}
            exp_annotations: {summary: Kafka no longer had the records that were next.}
      - alertname: RouterPartitionBlocked
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, group: a}
            exp_annotations: {summary: A partition is paused at a damaged batch.}
      - alertname: RouterRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: router, instance: workers}
            exp_annotations: {summary: A router or its workers keep restarting.}
          - exp_labels: {severity: warning, job: router, instance: alone}
            exp_annotations: {summary: A router or its workers keep restarting.}

  - interval: 1m
    input_series:
      - {series: 'router_lag{group="slow"}', values: 10000+1000x60}
      - {series: 'router_inputs_total{group="slow"}', values: 0+600x60}
      - {series: 'router_lag{group="fine, catching up"}', values: 900000-600x60}
      - {series: 'router_inputs_total{group="fine, catching up"}', values: 0+600x60}
      - {series: 'router_lag{group="fine, busy"}', values: 10000x60}
      - {series: 'router_inputs_total{group="fine, busy"}', values: 0+600000x60}
      - {series: 'router_model_info{group="a", instance="1", model="old"}', values: 1x60}
      - {series: 'router_model_info{group="a", instance="2", model="new"}', values: 1x60}
      - {series: 'router_model_info{group="fine", instance="3", model="new"}', values: 1x60}
      - {series: 'router_model_info{group="fine", instance="4", model="new"}', values: 1x60}
    alert_rule_test:
      - alertname: RouterFallingBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, group: slow}
            exp_annotations: {summary: The backlog is large and not shrinking.}
      - alertname: RouterModelsDiffer
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: Members of one group use different models.}
      - alertname: RouterDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: router}
            exp_annotations: {summary: A router does not answer Prometheus.}

  - interval: 1m
    input_series:
      - {series: 'router_words_read_count{group="drifted"}', values: 0+100x90}
      - {series: 'router_words_read_sum{group="drifted"}', values: 0+1000x90}
      - {series: 'router_unknown_words_total{group="drifted"}', values: 0+300x90}
      - {series: 'router_messages_total{group="drifted", decided_by="svm"}', values: 0+70x90}
      - {series: 'router_training_unknown_ratio{group="drifted"}', values: 0.05x90}
      - {series: 'router_training_fallback_ratio{group="drifted"}', values: 0.3x90}
      - {series: 'router_words_read_count{group="fine"}', values: 0+100x90}
      - {series: 'router_words_read_sum{group="fine"}', values: 0+1000x90}
      - {series: 'router_unknown_words_total{group="fine"}', values: 0+300x90}
      - {series: 'router_messages_total{group="fine", decided_by="svm"}', values: 0+70x90}
      - {series: 'router_training_unknown_ratio{group="fine"}', values: 0.25x90}
      - {series: 'router_training_fallback_ratio{group="fine"}', values: 0.6x90}
      - {series: 'router_words_read_count{group="fine, quiet"}', values: 0+1x90}
      - {series: 'router_words_read_sum{group="fine, quiet"}', values: 0+10x90}
      - {series: 'router_unknown_words_total{group="fine, quiet"}', values: 0+9x90}
      - {series: 'router_messages_total{group="fine, quiet", decided_by="svm"}', values: 0+1x90}
      - {series: 'router_training_unknown_ratio{group="fine, quiet"}', values: 0.05x90}
      - {series: 'router_training_fallback_ratio{group="fine, quiet"}', values: 0.3x90}
    alert_rule_test:
      - alertname: RouterUnknownWords
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: info, group: drifted}
            exp_annotations: {summary: Far more words are unknown than in training.}
      - alertname: RouterFallbackShare
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: info, group: drifted}
            exp_annotations: {summary: Far fewer messages halt early than in training.}

  - interval: 1m
    input_series:
      - {series: 'router_messages_total{group="a", status="routed"}', values: 0+6x420}
      - {series: 'router_messages_total{group="fine", status="routed"}', values: 0+9x420}
      - {series: 'router_messages_total{group="a", status="unrouted"}', values: 0+4x420}
      - {series: 'router_messages_total{group="fine", status="unrouted"}', values: 0+1x420}
      - {series: 'router_rule_hits_total{group="a", rule="wide"}', values: 0+10x420}
      - {series: 'router_rule_hits_total{group="fine", rule="wide"}', values: 0+5x420}
      - {series: 'router_urgent_total{group="a"}', values: 0x390 0+3x30}
      - {series: 'router_urgent_total{group="fine"}', values: 0+3x420}
      - {series: 'router_repeats_total{group="a"}', values: 0+7x420}
      - {series: 'router_repeats_total{group="fine"}', values: 0+2x420}
      - {series: 'router_corrections_total{group="a", origin="web"}', values: 0+2x420}
      - {series: 'router_corrections_total{group="fine", origin="web"}', values: 0+0.5x420}
      - {series: 'router_corrections_waiting{group="a"}', values: 1x420}
      - {series: 'router_corrections_waiting{group="fine"}', values: 0x380 1x40}
      - {series: 'router_webhook_spooled_total{group="a"}', values: 0x395 1x25}
      - {series: 'router_webhook_spooled_total{group="fine"}', values: 4x420}
    alert_rule_test:
      - alertname: RouterRuleTakesOver
        eval_time: 405m
        exp_alerts:
          - exp_labels: {severity: info, group: a, rule: wide}
            exp_annotations: {summary: One rule matches nearly every message.}
      - alertname: RouterUrgentSurge
        eval_time: 405m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: Far more messages are urgent than usual.}
      - alertname: RouterRepeats
        eval_time: 405m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: Most messages are repeats.}
      - alertname: RouterCorrections
        eval_time: 405m
        exp_alerts:
          - exp_labels: {severity: info, group: a}
            exp_annotations: {summary: People correct many messages.}
      - alertname: RouterCorrectionsWaiting
        eval_time: 405m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: Corrections name a topic that the model lacks.}
      - alertname: RouterWebhookRefusing
        eval_time: 405m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: "A webhook refused messages, which are now in the spool."}

  # The "fine" stream is 83% off-topic, and always was. The "quiet" one is too small to judge.
  - interval: 1m
    input_series:
      - {series: 'router_messages_total{group="banner", status="routed", topic="legal"}', values: 0+29x300 8776+76x120}
      - {series: 'router_messages_total{group="banner", status="routed", topic="sport"}', values: 0+66x300 19819+19x120}
      - {series: 'router_messages_total{group="banner", status="unrouted"}', values: 0+5x420}
      - {series: 'router_messages_total{group="a", status="routed", topic="sport"}', values: 0+90x300 27050+50x120}
      - {series: 'router_messages_total{group="a", status="unrouted"}', values: 0+10x300 3050+50x120}
      - {series: 'router_messages_total{group="fine", status="routed", topic="sport"}', values: 0+17x420}
      - {series: 'router_messages_total{group="fine", status="unrouted"}', values: 0+83x420}
      - {series: 'router_messages_total{group="quiet", status="routed", topic="sport"}', values: 0x300 0+0.5x120}
      - {series: 'router_messages_total{group="quiet", status="unrouted"}', values: 0+1x300 300x120}
      - {series: 'router_learning_blocked{group="a"}', values: 1x420}
      - {series: 'router_learning_blocked{group="fine"}', values: 0x370 1x50}
      - {series: 'router_model_fetch_failed{group="a", instance="cut-off"}', values: 1x420}
      - {series: 'router_model_fetch_failed{group="a", instance="fine"}', values: 0x370 1x50}
    alert_rule_test:
      - alertname: RouterUnrouted
        eval_time: 380m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: The share of messages that fit no topic has changed.}
      - alertname: RouterTopicShift
        eval_time: 380m
        exp_alerts:
          - exp_labels: {severity: warning, group: banner, topic: legal}
            exp_annotations: {summary: A topic takes far more of the messages than it did.}
      - alertname: RouterLearningBlocked
        eval_time: 380m
        exp_alerts:
          - exp_labels: {severity: warning, group: a}
            exp_annotations: {summary: Corrections are not being learned.}
      - alertname: RouterModelNotFetched
        eval_time: 380m
        exp_alerts:
          - exp_labels: {severity: warning, group: a, instance: cut-off}
            exp_annotations: {summary: A router gets no usable model from its URL.}
