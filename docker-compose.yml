# Heartward on one host. docs/deployment.md has the steps and the settings.
name: heartward

x-confined: &confined
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

x-heartward: &heartward
  <<: *confined
  image: heartward
  pull_policy: never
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
  HEARTWARD_HEARTBEAT_FILE: /tmp/heartbeat

x-cloud-volumes:
  - &trust trust:/secrets/trust
  - &redis-secret redis-secret:/secrets/redis:ro
  - &postgres-secret postgres-secret:/secrets/postgres:ro

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 120s

x-listening: &listening
  <<: *probe
  test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8883"]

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
  healthcheck:
    <<: *probe
    # A worker touches this file for each second in which it makes progress.
    test: [CMD-SHELL, "find /tmp/heartbeat -newermt '10 seconds ago' | grep -q ."]

x-gateway: &gateway
  <<: *heartward
  command: heartward gateway --bundle /secrets/gateway/bundle.json --state-dir /state --listen 0.0.0.0:8883
  networks: [ward]
  depends_on:
    site: {condition: service_completed_successfully}
  healthcheck: *listening

services:
  # Builds the image, and makes the passwords on the first start.
  passwords:
    <<: *heartward
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: heartward setup passwords /secrets/redis/password /secrets/postgres/password
    restart: "no"
    network_mode: none
    volumes: [redis-secret:/secrets/redis, postgres-secret:/secrets/postgres]

  postgres:
    <<: *confined
    image: postgres:17-bookworm
    environment:
      POSTGRES_USER: heartward
      POSTGRES_PASSWORD_FILE: /secrets/postgres/password
    volumes: [postgres:/var/lib/postgresql/data, *postgres-secret]
    networks: [backend]
    shm_size: 256m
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
    ports: ["${HEARTWARD_BROKER_PORT:-8883}:8883"]
    healthcheck: *listening

  ingest:
    <<: *worker
    command: heartward cloud ingest

  monitor:
    <<: *worker
    command: heartward cloud monitor

  archive:
    <<: *worker
    command: heartward cloud archive

  review:
    <<: *worker
    command: heartward cloud review

  diagnosis:
    <<: *worker
    command: heartward cloud diagnosis

  watch:
    <<: *worker
    command: heartward cloud watch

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
    volumes: [*trust, *redis-secret, *postgres-secret, admin-secret:/secrets/admin:ro]
    networks: [backend, ward, outside]
    ports: ["${HEARTWARD_API_ADDRESS:-127.0.0.1}:${HEARTWARD_HTTPS_PORT:-8443}:8443"]

  gateway-1:
    <<: *gateway
    volumes: [gateway-1-secret:/secrets/gateway:ro, gateway-1:/state]

  gateway-2:
    <<: *gateway
    volumes: [gateway-2-secret:/secrets/gateway:ro, gateway-2:/state]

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
  outside:

volumes:
  postgres:
  broker:
  gateway-1:
  gateway-2:
  simulators:
  trust:
  admin-secret:
  redis-secret:
  postgres-secret:
  gateway-1-secret:
  gateway-2-secret:
  simulators-secret:
