# Two nodes behind nginx, sharing PostgreSQL and Redis. See docs/production.md.
name: toolweave

services:
  balancer:
    image: nginx:1.28-alpine
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:
      first: {condition: service_healthy}
      second: {condition: service_healthy}
    networks:
      default: {ipv4_address: 172.30.80.2}
    restart: unless-stopped

  first: &node
    build: {context: ../.., dockerfile: config/deploy/Dockerfile}
    environment:
      STORE: postgresql://toolweave:${POSTGRES_PASSWORD:?}@postgres/toolweave
      RATE_LIMIT_STORE: redis://redis
      SECRET_KEY: ${SECRET_KEY:?}
      ADMIN_KEY: ${ADMIN_KEY:?}
      BACKEND_KEY: ${BACKEND_KEY:?}
      MODEL_BASE_URL: ${MODEL_BASE_URL:-}
      MODEL_API_KEY: ${MODEL_API_KEY:?}
    # The folder, since an editor that saves a file replaces it, and a mounted file would not follow.
    volumes: ["./settings:/etc/toolweave:ro"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    stop_grace_period: 45s
    restart: unless-stopped

  second: *node

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: toolweave
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, toolweave]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7-alpine
    command: [redis-server, --save, ""]
    restart: unless-stopped

networks:
  default:
    ipam:
      config: [{subnet: 172.30.80.0/24, ip_range: 172.30.80.128/25}]

volumes:
  postgres:
