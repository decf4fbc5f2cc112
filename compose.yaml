# Three nodes: WEIR_PASSWORD=... WEIR_SECRET=... docker compose up
# Not run: no container engine was at hand.
x-node: &node
  build: .
  restart: unless-stopped
  environment:
    WEIR_PASSWORD: ${WEIR_PASSWORD:?the password of the user admin}
    WEIR_SECRET: ${WEIR_SECRET:?a long random text that the nodes share}

x-shared:
  - &peers --set=cluster.peers=1@node-1:7400,2@node-2:7400,3@node-3:7400
  - &secret --set=cluster.secret_env=WEIR_SECRET
  - &hosts --set=http.hosts=node-1,node-2,node-3

services:
  node-1:
    <<: *node
    command: [--set=cluster.id=1, *peers, *secret, *hosts]
    volumes: ["data-1:/var/lib/weir"]
    ports:
      - 127.0.0.1:1883:1883
      - 127.0.0.1:5672:5672
      - 127.0.0.1:6379:6379
      - 127.0.0.1:6650:6650
      - 127.0.0.1:8080:8080
      - 127.0.0.1:61613:61613
  node-2:
    <<: *node
    command: [--set=cluster.id=2, *peers, *secret, *hosts]
    volumes: ["data-2:/var/lib/weir"]
  node-3:
    <<: *node
    command: [--set=cluster.id=3, *peers, *secret, *hosts]
    volumes: ["data-3:/var/lib/weir"]

volumes:
  data-1:
  data-2:
  data-3:
