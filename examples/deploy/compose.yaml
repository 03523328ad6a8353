# Two replicas, nginx and Redis. Set UPSTREAM_URL, AGENT_TOKEN, OPERATOR_TOKEN, METRICS_TOKEN and STORE_KEY first.
x-replica: &replica
  build:
    context: ../..
    dockerfile: examples/deploy/Dockerfile
  init: true # reaps what a stdio server leaves behind
  restart: unless-stopped
  stop_grace_period: 610s # A job's sent write can take limits.job.callTimeoutMs. An idle replica exits at once.
  depends_on: [redis]
  volumes: ["./config.json:/etc/callsheet/config.json:ro"]
  environment:
    REDIS_URL: redis://redis:6379/0
    PUBLIC_URL: ${PUBLIC_URL:-http://localhost:8080}
    UPSTREAM_URL: ${UPSTREAM_URL:?the address of an MCP server}
    AGENT_TOKEN: ${AGENT_TOKEN:?a long random token for agents}
    OPERATOR_TOKEN: ${OPERATOR_TOKEN:?another, for the operator page}
    METRICS_TOKEN: ${METRICS_TOKEN:?another, for scraping /metrics}
    STORE_KEY: ${STORE_KEY:?another, which encrypts OAuth tokens}

services:
  replica-a: *replica
  replica-b: *replica

  redis:
    image: redis:7
    # A write's record has to outlive a restart of Redis, and must never be evicted.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory, 512mb, --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: ["redis:/data"]

  nginx:
    image: nginx:stable
    restart: unless-stopped
    depends_on: [replica-a, replica-b]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]

volumes:
  redis:
