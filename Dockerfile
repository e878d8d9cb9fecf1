# One image for every role, and for the `cerebrum` command. See docs/operations/deployment.md.
FROM node:22.21.1-bookworm-slim AS node

FROM python:3.11.14-slim-bookworm

# Git holds workspaces, Node checks web projects, and bubblewrap is the sandbox.
# Docker's default profiles forbid the user namespaces that bubblewrap needs. Project code then
# runs as `without_sandbox` in team_controls.yaml says: by default, only once a person agrees.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git \
    && rm -rf /var/lib/apt/lists/*
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx

RUN --mount=target=/context \
    cp -R /context /tmp/source && pip install --no-cache-dir /tmp/source && rm -rf /tmp/source

RUN useradd --uid 10001 --create-home cerebrum \
    && install -d -o cerebrum -g cerebrum /var/lib/cerebrum /var/cache/cerebrum
USER 10001
WORKDIR /home/cerebrum
ENV CEREBRUM_HOME=/var/lib/cerebrum \
    CEREBRUM_CACHE_DIR=/var/cache/cerebrum \
    HF_HOME=/var/cache/cerebrum/huggingface \
    PYTHONUNBUFFERED=1

CMD ["python", "-m", "cerebrum.runtime.worker"]
