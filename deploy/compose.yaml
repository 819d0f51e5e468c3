# One machine: the server, Redis, and the jobs on demand. docs/deployment.md has the steps.
name: fmn

x-container: &container
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-fmn: &fmn
  <<: *container
  configs: [{source: settings, target: /etc/fmn/fmn.toml}]
  depends_on:
    redis: {condition: service_healthy}

x-memory-url: &memory-url redis://:${REDIS_PASSWORD:?is missing from .env}@redis:6379/0

services:
  server:
    <<: *fmn
    image: fmn-server
    build: {context: .., dockerfile: deploy/server.Dockerfile}
    command: [serve, /data/out, --config, /etc/fmn/fmn.toml, --host, 0.0.0.0, --workers, "2"]
    environment:
      FMN_API_KEY: ${FMN_API_KEY:?is missing from .env}
      FMN_MEMORY_URL: *memory-url
    ports: ["127.0.0.1:8080:8080"]  # The service has no TLS, so only a proxy should reach it.
    volumes: ["data:/data", /tmp]
    stop_grace_period: 20s
    restart: unless-stopped

  jobs:
    <<: *fmn
    profiles: [jobs]
    image: fmn-jobs
    build: {context: .., dockerfile: deploy/jobs.Dockerfile}
    command: [run, /logs, --out, /data/out, --config, /etc/fmn/fmn.toml]
    environment:
      FMN_MEMORY_URL: *memory-url
    # /tmp is no tmpfs: Spark spills to it, and loads native libraries from it.
    volumes: ["data:/data", "${FMN_LOGS:-../logs}:/logs:ro", /tmp]

  redis:
    <<: *container
    image: redis:8
    user: redis
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      start_period: 1m
    volumes: ["redis:/data"]
    restart: unless-stopped

configs:
  settings: {file: fmn.toml}

volumes:
  data:
  redis:
