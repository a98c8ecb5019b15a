# docker compose up                 the service on a GPU, Prometheus and Grafana
# docker compose up flowsieve-cpu   the same without a GPU
# docker compose up stream          Apache Kafka and a stream worker, Prometheus and Grafana
#
# Everything is published on loopback. FLOWSIEVE_PUBLISH=0.0.0.0 opens the service, and only the
# service, to the network; it then needs FLOWSIEVE_TOKEN. See docs/deployment.md.
name: flowsieve

x-common: &common
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-flowsieve: &flowsieve
  <<: *common
  image: flowsieve:cpu
  pull_policy: build
  build:
    context: .
    args:
      EXTRAS: kafka
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 30s

x-service: &service
  <<: *flowsieve
  # A container listens on all of its addresses, so only Compose knows who can reach it. The token
  # is waived for loopback alone, and Host and Origin are then checked.
  entrypoint:
    - sh
    - -c
    - |
      if [ "$$PUBLISHED_ON" = 127.0.0.1 ] && [ -z "$$FLOWSIEVE_TOKEN" ]; then
        export FLOWSIEVE_NO_AUTH=true FLOWSIEVE_ALLOWED_HOSTS=flowsieve
      fi
      exec flowsieve "$$@"
    - flowsieve
  command: [serve]
  ports: ["${FLOWSIEVE_PUBLISH:-127.0.0.1}:8000:8000"]
  volumes: ["flowsieve:/var/lib/flowsieve"]

x-environment: &environment
  PUBLISHED_ON: ${FLOWSIEVE_PUBLISH:-127.0.0.1}
  FLOWSIEVE_TOKEN:
  FLOWSIEVE_WORKERS:
  FLOWSIEVE_ALERTS:

services:
  flowsieve:
    <<: *service
    image: flowsieve:cuda
    build:
      context: .
    environment:
      <<: *environment
      FLOWSIEVE_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  flowsieve-cpu:
    <<: *service
    profiles: [cpu]
    depends_on: [prometheus, grafana]
    environment:
      <<: *environment
      FLOWSIEVE_DEVICE: cpu
    networks:
      default:
        aliases: [flowsieve]

  prometheus:
    <<: *common
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      # By default any web page may read Prometheus's API.
      - --web.cors.origin=http://localhost:9090
    configs:
      - source: token
        target: /run/flowsieve-token
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *common
    image: grafana/grafana:12.3.1
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # No account exists, so there is no password to guess: this machine's users may only look.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SERVER_DOMAIN: localhost
      GF_SERVER_ENFORCE_DOMAIN: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro

  kafka:
    <<: *common
    image: apache/kafka:4.1.1
    profiles: [kafka]
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,COMPOSE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,COMPOSE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,COMPOSE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: COMPOSE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_NUM_PARTITIONS: 8
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, nc, -z, localhost, "19092"]
      interval: 5s
      start_period: 60s

  stream:
    <<: *flowsieve
    profiles: [kafka]
    depends_on:
      kafka:
        condition: service_healthy
      prometheus:
        condition: service_started
      grafana:
        condition: service_started
    command: [stream]
    environment:
      FLOWSIEVE_DEVICE: cpu
      FLOWSIEVE_BROKERS: kafka:19092
      FLOWSIEVE_TOPIC: flows
      FLOWSIEVE_KAFKA: allow.auto.create.topics=true
      # Its port is not published: only Prometheus reaches it.
      FLOWSIEVE_NO_AUTH: "true"

configs:
  token:
    content: ${FLOWSIEVE_TOKEN:-none}

volumes:
  flowsieve:
  prometheus:
  kafka:
