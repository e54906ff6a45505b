# Three coordinators on three members of etcd. Build etcd's image with deploy/etcd-image, then:
#
#   docker compose -f compose.yaml -f compose.standby.yaml up -d

x-container: &container
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

# etcd has no TLS here, so it has a network to itself and the coordinators.
x-etcd: &etcd
  <<: *container
  image: ${CONVOY_ETCD_IMAGE:-convoy-etcd:local}
  command:
    - etcd
    - --data-dir=/data
    - --listen-client-urls=http://0.0.0.0:2379
    - --listen-peer-urls=http://0.0.0.0:2380
    - --initial-cluster=etcd1=http://etcd1:2380,etcd2=http://etcd2:2380,etcd3=http://etcd3:2380
  networks: [store]

x-standby: &standby
  <<: *container
  image: ${CONVOY_IMAGE:-convoy:local}
  healthcheck:
    interval: 2s
    timeout: 5s
    retries: 10
    test: [CMD, convoy, health, --tls=/tls, "localhost:7402"]
  volumes: ["coordinator-tls:/tls:ro"]
  networks: [default, store]
  depends_on:
    certs: { condition: service_completed_successfully }

x-etcd-flag: &etcd-flag --etcd=http://etcd1:2379,http://etcd2:2379,http://etcd3:2379

x-knows-all: &knows-all
  environment: { CONVOY_COORDINATOR: "coordinator:7400,coordinator2:7400,coordinator3:7400" }

services:
  etcd1:
    <<: *etcd
    environment:
      ETCD_NAME: etcd1
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd1:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd1:2380
    volumes: ["etcd1-data:/data"]
  etcd2:
    <<: *etcd
    environment:
      ETCD_NAME: etcd2
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd2:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd2:2380
    volumes: ["etcd2-data:/data"]
  etcd3:
    <<: *etcd
    environment:
      ETCD_NAME: etcd3
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd3:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd3:2380
    volumes: ["etcd3-data:/data"]

  coordinator:
    command: [coordinator, --tls=/tls, "--listen=0.0.0.0:7400", "--http=0.0.0.0:7402", *etcd-flag, --advertise=coordinator]
    healthcheck: { retries: 10 }
    networks: [default, store]
  coordinator2:
    <<: *standby
    command: [coordinator, --tls=/tls, "--listen=0.0.0.0:7400", "--http=0.0.0.0:7402", *etcd-flag, --advertise=coordinator2]
  coordinator3:
    <<: *standby
    command: [coordinator, --tls=/tls, "--listen=0.0.0.0:7400", "--http=0.0.0.0:7402", *etcd-flag, --advertise=coordinator3]

  w1: *knows-all
  w2: *knows-all
  w3: *knows-all
  w4: *knows-all
  client: *knows-all

networks:
  store: { internal: true }

volumes:
  etcd1-data:
  etcd2-data:
  etcd3-data:
