# One image for the scheduler, the workers and the client. From the project's root:
#   docker build -f deploy/Dockerfile -t llc-dask .
FROM python:3.12-slim

COPY pyproject.toml README.md /src/
COPY llc_dask /src/llc_dask
# With EXTRAS=network it can also convert timm's models, for several GB more.
ARG EXTRAS=network-runtime
RUN pip install --no-cache-dir "/src[$EXTRAS]" && rm -r /src

# Any user id will do, and the root may be read-only: all that is written goes to /tmp.
# Compiled kernels and downloads go below HOME. USER names an id that /etc/passwd lacks.
ENV HOME=/tmp USER=llc-dask DASK_TEMPORARY_DIRECTORY=/tmp
VOLUME /tmp
WORKDIR /tmp
USER 1000

CMD ["llc-dask", "--help"]
