name: plait

x-replica: &replica
  image: plait:0.1.0
  pull_policy: never
  command: [plait, serve, --address, "${PLAIT_DOMAIN:?the name at which people and hosts reach this machine}", --port, "7400"]
  environment:
    PLAIT_PUBLIC_URL: https://${PLAIT_DOMAIN:?}
    PLAIT_DATABASE: postgresql://plait:${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}@postgres/plait
    PLAIT_REDIS: redis://:${REDIS_PASSWORD:?make one with openssl rand -hex 24}@redis
    # The proxy needs three failed probes, two seconds apart.
    PLAIT_DRAIN_SECONDS: "8"
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - |
        from plait.client import Client
        from plait.home import Home
        own = Home.locate().sign_in
        list(Client(own.url, own.token, own.authority).stream("/readyz"))
    interval: 10s
    start_period: 1m
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 30s

services:
  one:
    <<: *replica
    volumes: ["one:/var/lib/plait"]

  two:
    <<: *replica
    volumes: ["two:/var/lib/plait"]

  # Gives the proxy the authority's certificate, which the first start makes.
  setup:
    image: plait:0.1.0
    pull_policy: never
    command:
      - sh
      - -ec
      - |
        python -c 'import json, sys; print(json.load(sys.stdin)["authority"])' \
          < /mnt/one/home/sign-in.json > /srv/authority/authority.pem
    volumes: ["one:/mnt/one:ro", "authority:/srv/authority"]
    network_mode: none
    depends_on:
      one: {condition: service_healthy}

  proxy:
    image: haproxy:lts
    environment:
      PROXY_BIND: 0.0.0.0
      PROXY_HTTPS_PORT: "8443"
      PROXY_CERTIFICATE: /run/secrets/certificate
      PROXY_AUTHORITY: /srv/authority/authority.pem
      PROXY_ONE: one
      PROXY_TWO: two
    ports: ["443:8443", "7400-7402:7400-7402"]
    secrets: [certificate]
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
      # Left empty by this image, so that setup's image gives the volume its owner.
      - {type: volume, source: authority, target: /srv/authority, read_only: true, volume: {nocopy: true}}
    depends_on:
      setup: {condition: service_completed_successfully}
      two: {condition: service_healthy}
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: plait
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      # Over TCP, since the server that initialises the database listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, plait]
      interval: 5s
      start_period: 1m
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped

  redis:
    image: redis:7
    # It holds only messages on their way.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]
    restart: unless-stopped

secrets:
  certificate:
    file: ${PLAIT_CERTIFICATE:?a PEM file with the certificate chain and its key}

volumes:
  one:
  two:
  authority:
  postgres:
