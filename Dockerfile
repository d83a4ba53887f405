# docker build -t sim2arm .
# docker build -t sim2arm:cuda --build-arg ACCELERATOR=cuda .
FROM python:3.10-slim-bookworm

# make installs, and ssh makes the tunnels between a cluster's hosts.
# Debian keeps only each package's newest version, so a pinned one would soon fail to install.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends make openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 sim2arm \
    && install -d -o sim2arm /opt/sim2arm

USER 1000
WORKDIR /opt/sim2arm
COPY --chown=1000 . .

ARG ACCELERATOR=cpu
RUN UV_NO_CACHE=1 PIP_NO_CACHE_DIR=1 make install ACCELERATOR="$ACCELERATOR"

ENV PATH="/opt/sim2arm/.venv/bin:$PATH"
WORKDIR /home/sim2arm
ENTRYPOINT ["sim2arm"]
CMD ["--help"]
