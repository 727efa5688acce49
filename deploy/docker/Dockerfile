# From the top of the repository:
#   docker build --file deploy/docker/Dockerfile --tag skim-router .

FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
# The demo runs every kernel, which leaves their machine code beside the installed package.
RUN python -m venv /opt/router \
    && /opt/router/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/router/bin/router demo

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/router --create-home router
COPY --from=build /opt/router /opt/router
ENV PATH=/opt/router/bin:$PATH
USER 10001:10001
WORKDIR /var/lib/router
VOLUME /var/lib/router
EXPOSE 9464
HEALTHCHECK --start-period=2m CMD ["python", "-c", \
    "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz', timeout=10)"]
ENTRYPOINT ["router"]
CMD ["run", "--config", "/etc/router/router.yaml"]
