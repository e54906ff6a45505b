# A coordinator and four daemons with mutual TLS. Build the image with deploy/image, then:
#
#   docker compose up -d
#   docker compose run --rm client status

x-container: &container
  image: ${CONVOY_IMAGE:-convoy:local}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 2s
  timeout: 5s
  retries: 5

x-daemon: &daemon
  <<: *container
  command:
    - daemon
    - --tls=/tls
    - --listen=0.0.0.0:7401
    - --http=0.0.0.0:7403
    - --root=/data
    # Containers on one machine have no real link, so this is the rate that Convoy paces them to.
    - --link=${CONVOY_LINK:-250Mbit}
  restart: unless-stopped
  stop_grace_period: 15s
  healthcheck:
    <<: *health
    test: [CMD, convoy, health, --tls=/tls, "localhost:7403"]
  depends_on:
    coordinator: { condition: service_healthy }

services:
  # Makes the authority once, and new certificates at each start. Every other container sees only its own key.
  certs:
    <<: *container
    command: [certs, --out=/certs, "--host=w1,w2,w3,w4", --client=admin, --alias=coordinator]
    network_mode: none
    volumes:
      - authority:/certs
      - coordinator-tls:/certs/coordinator
      - admin-tls:/certs/clients/admin
      - w1-tls:/certs/hosts/w1
      - w2-tls:/certs/hosts/w2
      - w3-tls:/certs/hosts/w3
      - w4-tls:/certs/hosts/w4

  coordinator:
    <<: *container
    command: [coordinator, --tls=/tls, "--listen=0.0.0.0:7400", "--http=0.0.0.0:7402", --state-dir=/state]
    restart: unless-stopped
    healthcheck:
      <<: *health
      test: [CMD, convoy, health, --tls=/tls, "localhost:7402"]
    ports:
      - 127.0.0.1:${CONVOY_PORT-7400}:7400
      - 127.0.0.1:${CONVOY_HTTP_PORT-7402}:7402
    volumes: ["coordinator-tls:/tls:ro", "state:/state"]
    depends_on:
      certs: { condition: service_completed_successfully }

  w1:
    <<: *daemon
    environment: { CONVOY_NAME: w1, CONVOY_COORDINATOR: "coordinator:7400" }
    volumes: ["w1-tls:/tls:ro", "w1-data:/data"]
  w2:
    <<: *daemon
    environment: { CONVOY_NAME: w2, CONVOY_COORDINATOR: "coordinator:7400" }
    volumes: ["w2-tls:/tls:ro", "w2-data:/data"]
  w3:
    <<: *daemon
    environment: { CONVOY_NAME: w3, CONVOY_COORDINATOR: "coordinator:7400" }
    volumes: ["w3-tls:/tls:ro", "w3-data:/data"]
  w4:
    <<: *daemon
    environment: { CONVOY_NAME: w4, CONVOY_COORDINATOR: "coordinator:7400" }
    volumes: ["w4-tls:/tls:ro", "w4-data:/data"]

  client:
    <<: *container
    profiles: [client]
    environment: { CONVOY_COORDINATOR: "coordinator:7400", CONVOY_TLS: /tls }
    volumes: ["admin-tls:/tls:ro", "client-data:/data"]

volumes:
  authority:
  state:
  coordinator-tls:
  admin-tls:
  client-data:
  w1-tls:
  w2-tls:
  w3-tls:
  w4-tls:
  w1-data:
  w2-data:
  w3-data:
  w4-data:
