# A scheduler, workers and an S3 store on one machine. See README.md.
name: kompute-dask

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${STORE_ACCESS_KEY:?put STORE_ACCESS_KEY in .env}
  AWS_SECRET_ACCESS_KEY: ${STORE_SECRET_KEY:?put STORE_SECRET_KEY in .env}

x-image: &image
  image: kompute-dask
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [cluster]

x-storage: &storage
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://store:8333
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
    DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786
  volumes: ["${INPUT_FOLDER:-./input}:/input:ro"]

services:
  store:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 gateway asks for keys, so the other services stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *keys
    volumes: ["store:/data"]
    ports: ["127.0.0.1:8333:8333"]
    networks: [cluster, published]
    restart: unless-stopped

  scheduler:
    <<: *image
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    restart: unless-stopped

  worker:
    <<: [*image, *storage]
    command: [dask, worker, --nthreads, "1", --memory-limit, 4GB, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    deploy:
      replicas: 2
    depends_on: [scheduler, store]
    restart: unless-stopped

  driver:
    <<: [*image, *storage]
    entrypoint: [kompute-dask]
    command: [--help]
    depends_on: [worker]
    profiles: [driver]

networks:
  cluster:
    internal: true
  published:

volumes:
  store:
