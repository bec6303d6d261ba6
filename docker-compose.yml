# Put the two passwords, and any other settings, into a file named .env. See docs/deploying.md.
name: onnie

x-onnie: &onnie
  build: .
  init: true
  restart: unless-stopped
  env_file: [{ path: .env, required: false }]
  environment: &environment
    DATABASE_URL: postgres://onnie_app:${ONNIE_APP_PASSWORD:?Set it in .env}@postgres/onnie
    REDIS_URL: redis://valkey:6379/0
    ONNIE_URL: ${ONNIE_URL:-http://localhost:8000}
    ONNIE_LOG_LEVEL: ${ONNIE_LOG_LEVEL:-info}
    ONNIE_OWNER_PASSWORD: "" # Only migrations and backups may have it.
  volumes: [data:/data]
  depends_on:
    migrate: { condition: service_completed_successfully }
    valkey: { condition: service_healthy }

services:
  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    shm_size: 256mb
    # Statements and their errors can quote a chat, so none is logged.
    command: -c shared_buffers=512MB -c jit=off -c log_min_messages=log -c log_min_error_statement=panic -c log_error_verbosity=terse
    environment:
      POSTGRES_USER: onnie_owner
      POSTGRES_PASSWORD: ${ONNIE_OWNER_PASSWORD:?Set it in .env}
      POSTGRES_DB: onnie
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C --locale-provider=builtin --builtin-locale=C.UTF-8
      ONNIE_APP_PASSWORD: ${ONNIE_APP_PASSWORD:?Set it in .env}
    volumes:
      - postgres:/var/lib/postgresql
      - ./deploy/roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    healthcheck:
      # Over TCP, since the server that runs the first scripts has only a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=onnie_owner, --dbname=onnie]
      interval: 3s
      retries: 40

  valkey:
    image: valkey/valkey:9
    restart: unless-stopped
    command: [valkey-server, --save, "", --appendonly, "no", --maxmemory-policy, noeviction]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 3s
      retries: 10

  migrate:
    <<: *onnie
    command: [migrate]
    restart: "no"
    environment:
      <<: *environment
      DATABASE_OWNER_URL: postgres://onnie_owner:${ONNIE_OWNER_PASSWORD:?Set it in .env}@postgres/onnie
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *onnie
    command: [serve, web, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      # It answers only if the database, Valkey and a worker do.
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 15s
      start_period: 30s

  worker:
    <<: *onnie
    command: [serve, worker]

  beat:
    <<: *onnie
    command: [serve, beat]

volumes:
  postgres:
  data:
