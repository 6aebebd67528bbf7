# One server:  docker compose up
# Replicas:    CLUSTERD_API_KEYS=team:KEY CLUSTERD_SECRET=PASSWORD docker compose --profile cluster up api worker dask-worker
x-shared: &shared
  build: .
  profiles: [cluster]
  restart: unless-stopped
  environment:
    CLUSTERD_API_KEYS: ${CLUSTERD_API_KEYS:-}
    CLUSTERD_DATABASE_URL: postgresql://clusterd:${CLUSTERD_SECRET:-}@postgres/clusterd
    CLUSTERD_BLOB_URL: s3://clusterd
    CLUSTERD_DASK_ADDRESS: tcp://dask-scheduler:8786
    AWS_ENDPOINT: http://s3:8333
    AWS_ACCESS_KEY_ID: clusterd
    AWS_SECRET_ACCESS_KEY: ${CLUSTERD_SECRET:-}
  depends_on:
    postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}

services:
  clusterd:
    build: .
    restart: unless-stopped
    ports: ["127.0.0.1:8000:8000"]
    environment:
      CLUSTERD_API_KEYS: ${CLUSTERD_API_KEYS:-}
    volumes: ["data:/data"]

  api:
    <<: *shared
    ports: ["127.0.0.1:8001:8000"]

  worker:
    <<: *shared
    command: [clusterd, worker]
    healthcheck: {disable: true}
    deploy: {replicas: 2}

  dask-scheduler:
    build: .
    profiles: [cluster]
    command: [dask, scheduler, --no-dashboard]
    healthcheck: {disable: true}

  dask-worker:
    <<: *shared
    command: [dask, worker, "tcp://dask-scheduler:8786", --no-dashboard, --memory-limit, 2GB]
    healthcheck: {disable: true}
    deploy: {replicas: 2}
    depends_on: [dask-scheduler]

  postgres:
    image: postgres:17
    profiles: [cluster]
    environment:
      POSTGRES_USER: clusterd
      POSTGRES_PASSWORD: ${CLUSTERD_SECRET:-}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, clusterd]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]

  s3:
    image: chrislusf/seaweedfs
    profiles: [cluster]
    command: [server, -s3, -dir=/data, -master.telemetry=false]
    environment:
      AWS_ACCESS_KEY_ID: clusterd
      AWS_SECRET_ACCESS_KEY: ${CLUSTERD_SECRET:-}
    volumes: ["s3:/data"]

  bucket:
    image: chrislusf/seaweedfs
    profiles: [cluster]
    entrypoint: [sh, -c, "until echo s3.bucket.list | weed shell -master s3:9333 | grep clusterd; do echo s3.bucket.create -name clusterd | weed shell -master s3:9333; sleep 2; done"]
    depends_on: [s3]

volumes:
  data:
  postgres:
  s3:
