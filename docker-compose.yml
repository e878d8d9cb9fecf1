# Cerebrum for a team, on one machine. Copy deploy/env.example to .env and fill it in, then run
# `docker compose up --detach --wait`. See docs/operations/deployment.md.
name: cerebrum

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 2m

x-role: &role
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  env_file:
    - {path: .env, required: false}
  environment: &variables
    TEMPORAL_ADDRESS: temporal:7233
    TEMPORAL_NAMESPACE: default
    DATABASE_URL: postgresql://cerebrum:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/cerebrum
    REDIS_URL: redis://default:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    QDRANT_URL: http://qdrant:6333
    QDRANT_API_KEY: ${QDRANT_API_KEY:?set it in .env}
    CEREBRUM_CONFIG_DIR: /etc/cerebrum/config
    CEREBRUM_SCENARIOS_DIR: /etc/cerebrum/flows
    CEREBRUM_KNOWLEDGE_DIR: /etc/cerebrum/knowledge
    CEREBRUM_METRICS_HOST: 0.0.0.0
    CEREBRUM_METRICS_PORT: "9464"
    # A `cerebrum` command in a container uses these servers, and starts no worker of its own.
    CEREBRUM_ATTACH: "1"
  volumes:
    - ${CEREBRUM_CONFIG_DIR:-./config}:/etc/cerebrum/config:ro
    - ${CEREBRUM_SCENARIOS_DIR:-./flows}:/etc/cerebrum/flows:ro
    - ${CEREBRUM_KNOWLEDGE_DIR:-./knowledge}:/etc/cerebrum/knowledge:ro
    - cache:/var/cache/cerebrum
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    qdrant: {condition: service_healthy}
    temporal-namespace: {condition: service_completed_successfully}
  healthcheck:
    <<: *health
    test:
      - CMD
      - python
      - -c
      - >-
        import http.client, os;
        role = http.client.HTTPConnection("127.0.0.1", int(os.environ["CEREBRUM_METRICS_PORT"]));
        role.request("GET", "/ready");
        raise SystemExit(role.getresponse().status != 200)

x-temporal-tool: &temporal-tool
  image: temporalio/admin-tools:1.31.2
  entrypoint: [/bin/sh]
  restart: on-failure:5
  volumes: ["./deploy:/deploy:ro"]

services:
  api:
    <<: *role
    command: [python, -m, cerebrum.runtime.worker, api]
    environment:
      <<: *variables
      CEREBRUM_API_HOST: 0.0.0.0
      CEREBRUM_API_PORT: "8080"
      CEREBRUM_TEMPORAL_UI: ${CEREBRUM_TEMPORAL_UI:-http://127.0.0.1:${TEMPORAL_UI_PORT:-8233}}
    ports: ["127.0.0.1:${API_PORT:-8080}:8080"]

  jobs:
    <<: *role
    command: [python, -m, cerebrum.runtime.worker, jobs]
    # A call that is cut short is paid for twice, so those in flight get time to end.
    stop_grace_period: 10m

  knowledge:
    <<: *role
    command: [python, -m, cerebrum.runtime.worker, knowledge]

  background:
    <<: *role
    command: [python, -m, cerebrum.runtime.worker, background]

  inference:
    <<: *role
    command: [python, -m, cerebrum.runtime.worker, inference]

  learner:
    <<: *role
    command: [python, -m, cerebrum.runtime.worker, learner]

  postgres:
    image: postgres:18.1
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    shm_size: 256mb
    environment:
      POSTGRES_USER: cerebrum
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      POSTGRES_DB: cerebrum
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *health
      # Over TCP, as the server that runs during the first set-up has only a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cerebrum]

  redis:
    image: redis:8.6.4
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --appendfsync, always,
              --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: ["redis:/data"]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -e, ping]

  qdrant:
    image: qdrant/qdrant:v1.17.1
    restart: unless-stopped
    environment:
      QDRANT__SERVICE__API_KEY: ${QDRANT_API_KEY:?set it in .env}
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes: ["qdrant:/qdrant/storage"]
    healthcheck:
      <<: *health
      # The image has no HTTP client.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/6333"]

  temporal-schema:
    <<: *temporal-tool
    command: [/deploy/temporal-schema.sh]
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    depends_on:
      postgres: {condition: service_healthy}

  # Temporal and its Web UI have no login, so their ports stay on this machine.
  temporal:
    image: temporalio/server:1.31.2
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: cerebrum
      POSTGRES_PWD: ${POSTGRES_PASSWORD:?set it in .env}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/temporal.yaml
    volumes: ["./deploy:/deploy:ro"]
    ports: ["127.0.0.1:${TEMPORAL_PORT:-7233}:7233"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  temporal-namespace:
    <<: *temporal-tool
    command: [/deploy/temporal-namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
      RETENTION: ${TEMPORAL_RETENTION:-90d}
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.53.0
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8080"]
    depends_on:
      temporal: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

volumes:
  postgres:
  redis:
  qdrant:
  cache:
