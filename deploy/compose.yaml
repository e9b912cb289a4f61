# A scheduler, workers and SeaweedFS on one machine. In this folder:
#   export AWS_ACCESS_KEY_ID=llc-dask AWS_SECRET_ACCESS_KEY=$(openssl rand -hex 16)
#   docker compose up --detach --build
#   docker compose run --rm client run digits --out s3://llc-dask/digits
name: llc-dask

x-storage: &storage
  AWS_ENDPOINT_URL: http://storage:8333
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a user name for SeaweedFS}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a password for SeaweedFS}

x-llc-dask: &llc-dask
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true

services:
  storage:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 port asks for credentials. Its gRPC port, 18333, asks for none, and shares its
    # address: the containers of this file can reach it, so add none that you do not trust. The
    # other ports stay inside the container.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -master.volumeSizeLimitMB=1024 -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    environment: *storage # the one account
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 30
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["objects:/data"]

  bucket:
    <<: *llc-dask
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('llc-dask', exist_ok=True)"]
    environment: *storage
    depends_on:
      storage: {condition: service_healthy}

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
