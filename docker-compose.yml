# `make up` writes .env with new passwords, builds the image and starts all of this.
# See docs/operations.md.
name: stook

x-container: &container
  restart: unless-stopped
  logging:
    driver: local # rotates, unlike the default
  security_opt:
    - no-new-privileges:true

x-stook: &stook
  <<: *container
  build:
    context: .
    dockerfile: services/Dockerfile
  init: true
  cap_drop: [ALL]
  stop_grace_period: 45s
  volumes:
    - data:/data

x-worker-environment: &worker-environment
  STOOK_HOME: /data
  STOOK_AMQP_URL: amqp://stook:${RABBITMQ_PASSWORD:?set it in .env}@rabbitmq:5672/
  STOOK_METRICS_HOST: 0.0.0.0 # the stack's own network; no worker publishes a port
  STOOK_METRICS_PORT: "9100"

x-capture-environment: &capture-environment
  <<: *worker-environment
  TWITTER_BEARER_TOKEN: ${TWITTER_BEARER_TOKEN:-}
  TWITTER_CONSUMER_KEY: ${TWITTER_CONSUMER_KEY:-}
  TWITTER_CONSUMER_SECRET: ${TWITTER_CONSUMER_SECRET:-}
  TWITTER_ACCESS_TOKEN: ${TWITTER_ACCESS_TOKEN:-}
  TWITTER_ACCESS_TOKEN_SECRET: ${TWITTER_ACCESS_TOKEN_SECRET:-}
  BLUESKY_IDENTIFIER: ${BLUESKY_IDENTIFIER:-}
  BLUESKY_PASSWORD: ${BLUESKY_PASSWORD:-}
  MASTODON_INSTANCE: ${MASTODON_INSTANCE:-}
  MASTODON_ACCESS_TOKEN: ${MASTODON_ACCESS_TOKEN:-}
  STOOK_X_URL: ${STOOK_X_URL:-}
  STOOK_CA_BUNDLE: ${STOOK_CA_BUNDLE:-}
  STOOK_ALLOW_HOSTS: ${STOOK_ALLOW_HOSTS:-}
  STOOK_OFFLINE: ${STOOK_OFFLINE:-}
  STOOK_MIN_FREE_MB: ${STOOK_MIN_FREE_MB:-}

x-store-environment: &store-environment
  <<: *worker-environment
  STOOK_MONGO_URL: mongodb://stook:${MONGO_PASSWORD:?set it in .env}@mongodb:27017/stook?authSource=admin

x-worker: &worker
  <<: *stook
  depends_on:
    rabbitmq:
      condition: service_healthy
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - >-
        import http.client, os;
        worker = http.client.HTTPConnection('127.0.0.1', int(os.environ['STOOK_METRICS_PORT']));
        worker.request('GET', '/health');
        raise SystemExit(worker.getresponse().status != 200)
    interval: 15s
    timeout: 10s
    start_period: 30s

x-store-worker: &store-worker
  <<: *worker
  environment: *store-environment
  depends_on:
    rabbitmq:
      condition: service_healthy
    mongodb:
      condition: service_healthy

services:
  rabbitmq:
    <<: *container
    image: rabbitmq:4-management
    hostname: rabbitmq # its data is filed under this name
    user: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: stook
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?set it in .env}
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672
    volumes:
      - rabbitmq:/var/lib/rabbitmq
    stop_grace_period: 45s
    healthcheck:
      test: [CMD, rabbitmq-diagnostics, -q, check_port_connectivity]
      interval: 15s
      timeout: 10s
      start_period: 90s

  mongodb:
    <<: *container
    image: mongo:8
    user: mongodb
    environment:
      MONGO_INITDB_ROOT_USERNAME: stook
      MONGO_INITDB_ROOT_PASSWORD: ${MONGO_PASSWORD:?set it in .env}
    ports:
      - 127.0.0.1:27017:27017
    volumes:
      - mongodb:/data/db
    stop_grace_period: 45s
    healthcheck:
      # By name, since the server that creates the user on the first start listens on loopback.
      test: [CMD, mongosh, --quiet, --host, mongodb, --eval, "db.adminCommand('ping')"]
      interval: 15s
      timeout: 10s
      start_period: 60s

  harvester:
    <<: *worker
    command: [stook, service, harvester]
    environment: *capture-environment

  streams:
    <<: *worker
    command: [stook, service, streams]
    environment: *capture-environment

  scheduler:
    <<: *worker
    command: [stook, service, scheduler]
    environment: *worker-environment

  threads:
    <<: *store-worker
    command: [stook, service, threads]

  enricher:
    <<: *store-worker
    command: [stook, service, enricher]

  exporter:
    <<: *store-worker
    command: [stook, service, exporter]

  fans:
    <<: *store-worker
    command: [stook, service, fans]

  web:
    <<: *store-worker
    command: [stook, service, web]
    environment:
      <<: *store-environment
      STOOK_WEB_HOST: 0.0.0.0
      STOOK_WEB_PORT: "8470"
      STOOK_WEB_PASSWORD: ${STOOK_WEB_PASSWORD:?set it in .env}
      STOOK_WEB_NAMES: web,${STOOK_WEB_NAMES:-}
      STOOK_MIN_FREE_MB: ${STOOK_MIN_FREE_MB:-}
    ports:
      - 127.0.0.1:8470:8470
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client, os;
          console = http.client.HTTPConnection('127.0.0.1', int(os.environ['STOOK_WEB_PORT']));
          console.request('GET', '/healthz');
          raise SystemExit(console.getresponse().status != 200)
      interval: 15s
      timeout: 10s
      start_period: 30s

  # A simulated X. services/demo.env points the workers at it.
  sandbox:
    <<: *stook
    profiles: [demo]
    command: [stook, sandbox, --host=sandbox, --port=8443, --folder=/data/sandbox, --stream-rate=1]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('sandbox', 8443))"]
      interval: 5s
      timeout: 5s
      start_period: 30s

volumes:
  data:
  rabbitmq:
  mongodb:
