# From the repository's root: docker build -f deploy/Dockerfile -t plait:0.1.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
# The wheel's build fetches a Node of its own for the dashboard. The constraints give the versions that are tested.
RUN python -m venv /opt/plait && /opt/plait/bin/pip install --no-cache-dir --constraint requirements-dev.txt .

FROM python:3.11-slim-bookworm
# Debian drops a version when it has a fix for it, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 plait \
    && useradd --uid 10001 --gid plait --home-dir /var/lib/plait plait \
    && install -d -o plait -g plait -m 700 /var/lib/plait \
    && install -d -o plait -g plait /srv/authority
COPY --from=build /opt/plait /opt/plait
COPY deploy/enrol.py /opt/plait/enrol.py
ENV PATH=/opt/plait/bin:$PATH HOME=/var/lib/plait PLAIT_HOME=/var/lib/plait/home
USER 10001:10001
WORKDIR /var/lib/plait
EXPOSE 7400 7401 7402
# Something must reap the orphans that agents leave.
ENTRYPOINT ["tini", "--"]
CMD ["plait", "--help"]
