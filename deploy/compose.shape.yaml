# Has each daemon schedule the sockets of containers that share its network, as `network_mode: service:w1` does.
#
#   docker compose -f compose.yaml -f compose.shape.yaml up -d

x-shaping: &shaping
  # Docker gives capabilities only to root, which then needs DAC_OVERRIDE for the volumes of user 65532.
  user: "0:0"
  cap_add: [NET_ADMIN, DAC_OVERRIDE]
  command:
    - daemon
    - --tls=/tls
    - --listen=0.0.0.0:7401
    - --http=0.0.0.0:7403
    - --root=/data
    - --link=${CONVOY_LINK:-250Mbit}
    - --shape=eth0
    # Give each program a rule of its own above this one, by its port or its user.
    - --shape-rule=programs=port:1-65535

services:
  w1: *shaping
  w2: *shaping
  w3: *shaping
  w4: *shaping
