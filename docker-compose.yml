# Settings, POSTGRES_PASSWORD first, go in a file named .env. See docs/operations.md.
name: lesionlens

x-password: &password ${POSTGRES_PASSWORD:?Choose a password for the database, and put it in .env}

x-environment: &environment
  LESIONLENS_DATABASE_URL: postgresql://lesionlens@database/lesionlens
  PGPASSWORD: *password
  LESIONLENS_RUN_JOBS: "false"
  # Within the container, or what Docker passes on would not reach it.
  LESIONLENS_DICOM_HOST: 0.0.0.0
  # Docker's own networks, from which a proxy on this machine is seen to come.
  FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-172.16.0.0/12,192.168.0.0/16}

# The DICOM listener is off until .env has its port. LESIONLENS_DICOM_HOST is then where Docker publishes it.
x-dicom: &dicom ${LESIONLENS_DICOM_HOST:-127.0.0.1}:${LESIONLENS_DICOM_PORT:-}:${LESIONLENS_DICOM_PORT:-11112}

x-logging: &logging
  driver: local

x-lesionlens: &lesionlens
  build: {context: ., target: cpu}
  env_file: [{path: .env, required: false}]
  environment: *environment
  volumes: [data:/data, backups:/backups, cache:/cache]
  depends_on:
    database: {condition: service_healthy}
  restart: unless-stopped
  init: true
  stop_grace_period: 60s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: *logging

x-worker: &worker
  command: [worker]
  healthcheck:
    test: [CMD, lesionlens, doctor, --no-models]
    interval: 2m
    timeout: 1m

x-gpu: &gpu
  profiles: [gpu]
  build: {context: ., target: cuda}
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

x-training: &training
  profiles: [training]
  build: {context: ., target: training}
  restart: "no"
  # PyTorch's loaders pass pictures through shared memory.
  shm_size: 2gb

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: lesionlens
      POSTGRES_PASSWORD: *password
      POSTGRES_INITDB_ARGS: --data-checksums
    # Its log would otherwise quote the row that breaks a constraint.
    command: [postgres, -c, log_error_verbosity=terse]
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      # By TCP, which is closed while a new database is being set up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=lesionlens]
      interval: 5s
      start_period: 1m
    restart: unless-stopped
    shm_size: 256mb
    logging: *logging

  server:
    <<: *lesionlens
    # Only this machine can connect. Put a TLS proxy in front to serve others.
    ports: ["127.0.0.1:8000:8000", *dicom]

  worker:
    <<: [*worker, *lesionlens]

  server-gpu:
    <<: [*gpu, *lesionlens]
    ports: ["127.0.0.1:8001:8000", *dicom]

  worker-gpu:
    <<: [*gpu, *worker, *lesionlens]

  training:
    <<: [*training, *lesionlens]

  training-gpu:
    <<: [*training, *gpu, *lesionlens]

volumes:
  database:
  data:
  backups:
  cache:
