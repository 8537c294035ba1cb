# Heartward on one host. docs/deployment.md has the steps, and docs/settings.md the settings.
name: heartward

x-confined: &confined
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

x-heartward: &heartward
  <<: *confined
  image: ${HEARTWARD_IMAGE:-heartward}
  pull_policy: never
  init: true
  # Time for the archiver to commit what it has gathered.
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

x-cloud-settings: &cloud-settings
  HEARTWARD_DATABASE_URL: postgresql://heartward@postgres/heartward
  HEARTWARD_DATABASE_PASSWORD_FILE: /secrets/postgres/password
  HEARTWARD_REDIS_URL: redis://redis:6379
  HEARTWARD_REDIS_PASSWORD_FILE: /secrets/redis/password
  HEARTWARD_TRUST_DIR: /secrets/trust
  HEARTWARD_BROKER_URL: mqtts://broker:8883
  HEARTWARD_PUBLIC_BROKER_URL: mqtts://${HEARTWARD_HOST:-localhost}:${HEARTWARD_BROKER_PORT:-8883}
  HEARTWARD_METRICS_HOST: 0.0.0.0
  HEARTWARD_METRICS_PORT: "9100"

x-cloud-volumes:
  - &trust trust:/secrets/trust
  - &redis-secret redis-secret:/secrets/redis:ro
  - &postgres-secret postgres-secret:/secrets/postgres:ro

x-probe: &probe
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 300s

x-worker: &worker
  <<: *heartward
  # Your own HEARTWARD_* settings, such as those for mail.
  env_file: [{path: heartward.env, required: false}]
  environment: *cloud-settings
  volumes: [*trust, *redis-secret, *postgres-secret]
  networks: [backend]
  depends_on:
    site: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
    # So that it stops after them.
    postgres: {condition: service_healthy}
  healthcheck:
    <<: *probe
    # The image has no curl, and starting Python would cost more than an idle worker does.
    test:
      - CMD
      - bash
      - -c
      - exec 3<>/dev/tcp/127.0.0.1/9100 && printf 'GET /ready HTTP/1.0\r\n\r\n' >&3 && grep -q ' 200 ' <&3

x-gateway: &gateway
  <<: *heartward
  command: heartward gateway --bundle /secrets/gateway/bundle.json --state-dir /state --listen 0.0.0.0:8883
  networks: [ward]
  depends_on:
    site: {condition: service_completed_successfully}
  healthcheck:
    <<: *probe
    # Whether port 8883 is listening. Connecting to it without TLS would fill the log.
    test: [CMD, grep, -q, ":22B3 00000000:0000 0A", /proc/net/tcp]

services:
  # Builds the image, and makes the passwords on the first start.
  passwords:
    <<: *heartward
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: heartward setup passwords /secrets/redis/password /secrets/postgres/password /secrets/grafana/password
    restart: "no"
    network_mode: none
    volumes: [redis-secret:/secrets/redis, postgres-secret:/secrets/postgres, grafana-secret:/secrets/grafana]

  postgres:
    <<: *confined
    image: postgres:17-bookworm
    environment:
      POSTGRES_USER: heartward
      POSTGRES_PASSWORD_FILE: /secrets/postgres/password
    volumes: [postgres:/var/lib/postgresql/data, *postgres-secret]
    networks: [backend]
    shm_size: 256m
    stop_grace_period: 60s
    depends_on:
      passwords: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, heartward]

  # A buffer that gateways can refill, so it keeps nothing on disk.
  redis:
    <<: *confined
    image: redis:8-bookworm
    user: "10001:10001"
    read_only: true
    tmpfs: [/tmp, /data]
    cap_drop: [ALL]
    command:
      - sh
      - -c
      - >-
        echo "requirepass $$(cat /secrets/redis/password)" >/tmp/redis.conf &&
        exec redis-server /tmp/redis.conf --dir /tmp --save ''
        --maxmemory ${HEARTWARD_REDIS_MEMORY:-1gb} --maxmemory-policy noeviction
    volumes: [*redis-secret]
    networks: [backend]
    depends_on:
      passwords: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/redis/password) redis-cli ping | grep -q PONG"]

  # Migrates the database, adds the first user and enrols the two gateways below.
  site:
    <<: *heartward
    command: heartward setup site /secrets --gateway gateway-1 --gateway gateway-2
    restart: "no"
    environment:
      <<: *cloud-settings
      HEARTWARD_PUBLIC_BROKER_URL: mqtts://broker:8883
    volumes:
      - *trust
      - *redis-secret
      - *postgres-secret
      - admin-secret:/secrets/admin
      - gateway-1-secret:/secrets/gateway-1
      - gateway-2-secret:/secrets/gateway-2
    networks: [backend]
    depends_on:
      postgres: {condition: service_healthy}

  broker:
    <<: *worker
    command: heartward cloud broker --state-dir /state --host 0.0.0.0
    volumes: [*trust, *redis-secret, *postgres-secret, broker:/state]
    networks: [backend, ward, outside]
    ports: ["${HEARTWARD_BROKER_ADDRESS:-0.0.0.0}:${HEARTWARD_BROKER_PORT:-8883}:8883"]

  ingest:
    <<: *worker
    command: heartward cloud ingest

  monitor:
    <<: *worker
    command: heartward cloud monitor

  archive:
    <<: *worker
    command: heartward cloud archive
    cpu_shares: &can-wait 102  # A tenth of the share of the live lane.

  review:
    <<: *worker
    command: heartward cloud review
    cpu_shares: *can-wait

  diagnosis:
    <<: *worker
    command: heartward cloud diagnosis
    cpu_shares: *can-wait

  watch:
    <<: *worker
    command: heartward cloud watch
    environment:
      <<: *cloud-settings
      HEARTWARD_DATABASE_DISK: /database
    # Only to measure its disk: the folder is closed to this user.
    volumes: [*trust, *redis-secret, *postgres-secret, postgres:/database:ro]

  # Idle until HEARTWARD_RETENTION_DAYS is set.
  retention:
    <<: *worker
    command: heartward cloud retention

  notify:
    <<: *worker
    command: heartward cloud notify
    networks: [backend, outside]

  api:
    <<: *worker
    command: heartward cloud api
    environment:
      <<: *cloud-settings
      HEARTWARD_API_HOST: 0.0.0.0
      HEARTWARD_API_PORT: "8443"
      HEARTWARD_API_TLS_HOSTS: api,${HEARTWARD_HOST:-localhost}
    networks: [backend, ward, outside]
    ports: ["${HEARTWARD_API_ADDRESS:-127.0.0.1}:${HEARTWARD_HTTPS_PORT:-8443}:8443"]

  gateway-1:
    <<: *gateway
    volumes: [gateway-1-secret:/secrets/gateway:ro, gateway-1:/state]

  gateway-2:
    <<: *gateway
    volumes: [gateway-2-secret:/secrets/gateway:ro, gateway-2:/state]

  # docker compose run --rm admin --help
  admin:
    <<: *heartward
    profiles: [admin]
    entrypoint: [heartward, admin]
    restart: "no"
    # What it prints is passwords and backups.
    logging: {driver: none}
    environment:
      <<: *cloud-settings
      HEARTWARD_SECRETS_DIR: /secrets
    volumes:
      - *trust
      - *redis-secret
      - *postgres-secret
      - admin-secret:/secrets/admin
      - gateway-1-secret:/secrets/gateway-1
      - gateway-2-secret:/secrets/gateway-2
      - simulators-secret:/secrets/simulators
    networks: [backend]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    volumes: [./deploy/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    networks: [backend, monitoring]

  grafana:
    <<: *confined
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    # The password's owner, in the group that Grafana's folders belong to.
    user: "10001:0"
    cap_drop: [ALL]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/heartward.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./deploy/grafana:/etc/grafana/provisioning:ro
      - grafana-secret:/secrets/grafana:ro
      - grafana:/var/lib/grafana
    networks: [monitoring, outside]
    # It serves plain HTTP, so it stays on loopback.
    ports: ["127.0.0.1:${HEARTWARD_GRAFANA_PORT:-3000}:3000"]
    depends_on:
      passwords: {condition: service_completed_successfully}

  simulated-patients:
    <<: *heartward
    profiles: [simulators]
    command: heartward setup simulators /secrets/simulators --patients ${HEARTWARD_SIMULATED_PATIENTS:-6}
    restart: "no"
    environment: *cloud-settings
    volumes: [*trust, *redis-secret, *postgres-secret, simulators-secret:/secrets/simulators]
    networks: [backend]
    depends_on:
      ingest: {condition: service_healthy}
      monitor: {condition: service_healthy}

  simulators:
    <<: *heartward
    profiles: [simulators]
    command: >-
      heartward simulate ward --patients ${HEARTWARD_SIMULATED_PATIENTS:-6} --state-dir /state
      --credentials /secrets/simulators/devices --gateway mqtts://gateway-1:8883 --gateway mqtts://gateway-2:8883
      --api https://api:8443 --token-file /secrets/simulators/doctor.token
    environment:
      SSL_CERT_FILE: /secrets/simulators/authority.pem
    volumes: [simulators-secret:/secrets/simulators:ro, simulators:/state]
    networks: [ward]
    depends_on:
      simulated-patients: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, "find /state/progress.json -newermt '30 seconds ago' | grep -q ."]

networks:
  backend: {internal: true}
  ward: {internal: true}
  monitoring: {internal: true}
  outside:

volumes:
  postgres:
  broker:
  gateway-1:
  gateway-2:
  simulators:
  prometheus:
  grafana:
  trust:
  admin-secret:
  redis-secret:
  postgres-secret:
  grafana-secret:
  gateway-1-secret:
  gateway-2-secret:
  simulators-secret:
