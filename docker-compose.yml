# docker compose up                       the service on a GPU, Prometheus and Grafana
# docker compose up flowsieve-cpu         the same without a GPU
# docker compose up flowsieve-interface   the service alone, metering one of the host's interfaces
# docker compose up stream                Apache Kafka and a stream worker, Prometheus and Grafana
# docker compose run --rm train ...       flowsieve train on a GPU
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
      exec entrypoint.sh "$$@"
    - flowsieve
  command: [serve]
  ports:
    - ${FLOWSIEVE_PUBLISH:-127.0.0.1}:8000:8000
    # While NetFlow is off, Docker picks a free port on loopback, and nothing listens behind it.
    - ${FLOWSIEVE_NETFLOW:-127.0.0.1:}:2055/udp
  volumes:
    - flowsieve:/var/lib/flowsieve
    # At the same path as on the host, so that links such as Zeek's `current` still lead somewhere.
    - ${FLOWSIEVE_LOGS:-./examples}:${FLOWSIEVE_LOGS:-/examples}:ro
  group_add: ["${FLOWSIEVE_LOGS_GROUP:-10001}"]

x-gpu: &gpu
  resources:
    reservations:
      devices:
        - driver: nvidia
          count: 1
          capabilities: [gpu]

x-environment: &environment
  PUBLISHED_ON: ${FLOWSIEVE_PUBLISH:-127.0.0.1}
  FLOWSIEVE_TOKEN:
  FLOWSIEVE_WORKERS:
  FLOWSIEVE_ALERTS:
  FLOWSIEVE_HOME:
  FLOWSIEVE_FOLLOW: ${FLOWSIEVE_FOLLOW:-${FLOWSIEVE_LOGS:-}}
  FLOWSIEVE_NETFLOW: ${FLOWSIEVE_NETFLOW:+0.0.0.0:2055}
  FLOWSIEVE_NETFLOW_EXPORTER:

services:
  flowsieve:
    <<: *service
    image: flowsieve:cuda
    build:
      context: .
    environment:
      <<: *environment
      FLOWSIEVE_DEVICE: ${FLOWSIEVE_DEVICE:-cuda}
    deploy: *gpu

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

  flowsieve-interface:
    <<: *flowsieve
    image: flowsieve:pcap
    build:
      context: .
      args:
        EXTRAS: pcap
    profiles: [interface]
    network_mode: host
    # An added capability reaches only root. Without the others, root cannot use the image's home.
    user: "0:0"
    cap_add: [NET_RAW]
    working_dir: /state
    volumes: ["interface:/state"]
    environment:
      FLOWSIEVE_DEVICE: cpu
      FLOWSIEVE_HOST: ${FLOWSIEVE_PUBLISH:-127.0.0.1}
      FLOWSIEVE_STATE_DIR: /state
      FLOWSIEVE_TOKEN:
      FLOWSIEVE_ALERTS:
      FLOWSIEVE_HOME:
    # As an option, so that the service does not start if no interface is named.
    command: [serve, "--interface=${FLOWSIEVE_INTERFACE:-}"]

  train:
    <<: *flowsieve
    image: flowsieve:train
    build:
      context: .
      args:
        EXTRAS: train-cuda
    profiles: [train]
    restart: "no"
    healthcheck:
      disable: true
    entrypoint: [entrypoint.sh, train]
    command: [--help]
    # The owner of the output folder.
    user: ${FLOWSIEVE_USER:-1000:1000}
    working_dir: /tmp
    environment:
      HOME: /tmp
    volumes:
      - ${FLOWSIEVE_DATA:-./examples}:/data:ro
      - ${FLOWSIEVE_OUT:-./models}:/models
    deploy: *gpu

  prometheus:
    <<: *common
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      # By default any web page may read Prometheus's API.
      - --web.cors.origin=http://localhost:9090
    # Compose recreates a container when its variables change, and not when a config's content does.
    environment:
      FLOWSIEVE_TOKEN:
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
      FLOWSIEVE_HOME:
      FLOWSIEVE_KAFKA: allow.auto.create.topics=true
      # Its port is not published: only Prometheus reaches it.
      FLOWSIEVE_NO_AUTH: "true"

configs:
  token:
    content: ${FLOWSIEVE_TOKEN:-none}

volumes:
  flowsieve:
  interface:
  prometheus:
  kafka:
