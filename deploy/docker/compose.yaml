# Kafka, a router, the control process, Prometheus and Grafana on one machine, to try them together.
#
#   export COMPOSE_FILE=deploy/docker/compose.yaml ROUTER_TOKEN="$(openssl rand -hex 24)"
#   docker compose run --build --rm --volume "$PWD/DATA:/data:ro" control \
#     train /data --model news.model
#   docker compose up
#   kcat -b 127.0.0.1:9092 -t inbox -P message.eml
#
# The page is at http://127.0.0.1:8470, and the dashboard at http://127.0.0.1:3000. Only the page
# asks for a password, so every port is published on loopback only.
services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      # Passes once the broker answers and the input topic exists.
      test: >-
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --topic inbox --partitions 4
      interval: 20s
      timeout: 30s
      retries: 10

  control:
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
    image: skim-router
    command: [serve, --config, /etc/router/control-process.yaml]
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_healthy}
    environment: &token
      ROUTER_TOKEN: ${ROUTER_TOKEN:?set ROUTER_TOKEN to a long random text}
    ports: ["127.0.0.1:8470:8470"]
    volumes:
      - ./config:/etc/router:ro  # a folder, because a mounted file would not show its replacement
      - control:/var/lib/router  # the corrections and the models: back it up

  router:
    image: skim-router
    pull_policy: never
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      control: {condition: service_healthy}
    environment: *token
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["./config:/etc/router:ro", "router:/var/lib/router"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/router.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/router.json:ro

volumes:
  kafka:
  control:
  router:
  prometheus:
