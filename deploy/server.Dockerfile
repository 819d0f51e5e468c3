# The HTTP service, without PyTorch or Java. Build it in the repository's root:
#   docker build -f deploy/server.Dockerfile -t fmn-server .
FROM python:3.14-slim-trixie

RUN --mount=type=bind,target=/src --mount=type=cache,target=/root/.cache/pip \
    sh /src/scripts/pip_install.sh /usr/local -c /src/constraints.txt '/src[serve]'

# The jobs have the same user, since only its owner can read the output directory.
RUN useradd --uid 10001 --user-group --home-dir /tmp fmn && install -d -o fmn -g fmn /data
USER 10001:10001
WORKDIR /data

EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=2m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8080'); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["fmn"]
CMD ["serve", "/data/out", "--host", "0.0.0.0"]
