# Every stage from raw logs to a release, with Spark in local mode. Build it in the repository's root:
#   docker build -f deploy/jobs.Dockerfile -t fmn-jobs .
FROM python:3.14-slim-trixie

# Spark's launcher calls ps. tini forwards SIGTERM, which Python would ignore as process 1.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-21-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/*

RUN --mount=type=bind,target=/src --mount=type=cache,target=/root/.cache/pip \
    sh /src/scripts/pip_install.sh /usr/local -c /src/constraints.txt '/src[all]'
COPY jobs /opt/fmn/jobs

# The server has the same user, since only its owner can read the output directory.
RUN useradd --uid 10001 --user-group --home-dir /tmp fmn && install -d -o fmn -g fmn /data
USER 10001:10001
WORKDIR /data

ENTRYPOINT ["tini", "--", "fmn"]
CMD ["run", "/data/logs", "--out", "/data/out"]
