# From the repository's root: docker build -f config/deploy/Dockerfile -t toolweave .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/toolweave \
    && /opt/toolweave/bin/pip install --no-cache-dir -c /source/constraints.txt \
        "/source[postgres,redis,tracing]"

FROM python:3.13-slim
COPY --from=build /opt/toolweave /opt/toolweave
ENV PATH=/opt/toolweave/bin:$PATH
RUN useradd --uid 10001 --create-home toolweave && install -d -m 700 -o toolweave /data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/ready'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["toolweave"]
CMD ["serve", "--config", "/etc/toolweave/toolweave.yaml", "--host", "0.0.0.0"]
