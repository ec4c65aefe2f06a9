# Airflow on Celery workers, with the ledger in PostgreSQL, rows and reports in S3, and a demo
# monitor on generated leads. See docs/deployment.md.
#
#   python3 deploy/make_secrets.py
#   docker compose up --build --detach --scale worker=2
name: calfair

x-airflow: &airflow
  build: .
  restart: unless-stopped
  init: true
  environment: &settings
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__DAGS_FOLDER: /opt/airflow/dags
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__HOSTNAME_CALLABLE: socket.gethostname
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run deploy/make_secrets.py first}
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/passwords.json
    AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
    AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?run deploy/make_secrets.py first}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run deploy/make_secrets.py first}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD}@postgres:5432/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD}@redis:6379/0
    AIRFLOW__CELERY__WORKER_CONCURRENCY: "2"
    AIRFLOW__LOGGING__BASE_LOG_FOLDER: /opt/airflow/logs
    # A short task holds its slot for a whole heartbeat.
    AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL: "1"
    # The task of a worker that died is tried again after this many seconds, not after 300.
    AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: "30"
    AIRFLOW_CONN_CALFAIR_LEDGER: postgres://calfair:${LEDGER_PASSWORD}@postgres:5432/calfair
    AIRFLOW_CONN_CALFAIR_STORAGE: >-
      {"conn_type": "aws", "login": "calfair", "password": "${S3_SECRET_KEY}",
      "extra": {"endpoint_url": "http://s3:8333"}}
    AIRFLOW_CONN_SMTP_DEFAULT: smtp://mailpit:1025?from_email=calfair%40example.com&disable_tls=true&disable_ssl=true
    AWS_EC2_METADATA_DISABLED: "true"
    GX_ANALYTICS_ENABLED: "false"
  volumes:
    - ./dags:/opt/airflow/dags/yours:ro
    - demo:/opt/airflow/dags/demo:ro
    - logs:/opt/airflow/logs
  depends_on:
    migrate: {condition: service_completed_successfully}
    seed: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
    mailpit: {condition: service_started}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make_secrets.py first}
    configs:
      - {source: ledger, target: /docker-entrypoint-initdb.d/ledger.sql}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that runs the first-start scripts listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432]
      interval: 2s
      retries: 60

  redis:
    image: redis:7
    restart: unless-stopped
    command:
      - redis-server
      - --bind
      - 0.0.0.0
      - --port
      - "6379"
      - --requirepass
      - ${REDIS_PASSWORD:?run deploy/make_secrets.py first}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, redis-cli, -h, 127.0.0.1, -p, "6379", ping]
      interval: 2s
      retries: 60

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: [weed]
    command:
      - server
      - -dir=/data
      # Only the S3 port asks for keys, so nothing else leaves the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=64
    environment:
      AWS_ACCESS_KEY_ID: calfair
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run deploy/make_secrets.py first}
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60

  mailpit:
    image: axllent/mailpit:v1.30.1
    restart: unless-stopped
    environment:
      MP_SMTP_BIND_ADDR: 0.0.0.0:1025
      MP_UI_BIND_ADDR: 0.0.0.0:8025
      MP_DISABLE_VERSION_CHECK: "true"
      MP_SMTP_DISABLE_RDNS: "true"
    ports:
      - 127.0.0.1:8025:8025

  migrate:
    <<: *airflow
    restart: "no"
    command: [airflow, db, migrate]
    depends_on:
      postgres: {condition: service_healthy}

  seed:
    <<: *airflow
    restart: "no"
    command: [python, -m, calfair.demo.serve, seed, --out, /opt/airflow/dags/demo]
    volumes:
      - demo:/opt/airflow/dags/demo
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  api-server:
    <<: *airflow
    environment:
      <<: *settings
      PASSWORDS: '{"admin": "${ADMIN_PASSWORD:?run deploy/make_secrets.py first}"}'
    # Airflow opens this file for writing, and would otherwise make up a password and log it.
    command:
      - sh
      - -c
      - >-
        printenv PASSWORDS > /opt/airflow/passwords.json &&
        exec airflow api-server --host 0.0.0.0 --port 8080
    ports:
      - 127.0.0.1:8080:8080

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]

  worker:
    <<: *airflow
    command: [airflow, celery, worker, --skip-serve-logs]
    stop_grace_period: 2m

configs:
  ledger:
    content: |
      CREATE ROLE calfair LOGIN PASSWORD '${LEDGER_PASSWORD:?run deploy/make_secrets.py first}';
      CREATE DATABASE calfair OWNER calfair;

volumes:
  demo:
  logs:
  postgres:
  s3:
