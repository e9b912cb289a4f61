# A scheduler, workers and MinIO on one machine. In this folder:
#   export AWS_ACCESS_KEY_ID=llc-dask AWS_SECRET_ACCESS_KEY=$(openssl rand -hex 16)
#   docker compose up --detach --build
#   docker compose run --rm client run digits --out s3://llc-dask/digits
name: llc-dask

x-storage: &storage
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a user name for MinIO}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a password for MinIO}

x-llc-dask: &llc-dask
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true

services:
  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    command: server /data
    environment:
      MINIO_ROOT_USER: ${AWS_ACCESS_KEY_ID}
      MINIO_ROOT_PASSWORD: ${AWS_SECRET_ACCESS_KEY}
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["objects:/data"]

  bucket:
    <<: *llc-dask
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('llc-dask', exist_ok=True)"]
    environment: *storage
    depends_on:
      minio: {condition: service_healthy}

  scheduler:
    <<: *llc-dask
    command: dask scheduler --host scheduler --dashboard-address 127.0.0.1:0 --no-dashboard
    # Whoever reaches this port can run code on the workers.
    ports: ["127.0.0.1:8786:8786"]

  worker:
    <<: *llc-dask
    command: >-
      dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 0
      --interface eth0 --dashboard-address 127.0.0.1:0 --no-dashboard
    environment: *storage
    depends_on: [scheduler]
    restart: unless-stopped
    deploy:
      replicas: 2

  client:
    <<: *llc-dask
    profiles: [client]
    entrypoint: [llc-dask]
    environment:
      <<: *storage
      DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786
    depends_on:
      bucket: {condition: service_completed_successfully}
      scheduler: {condition: service_started}

volumes:
  objects:
