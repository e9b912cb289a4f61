# One image for the scheduler, the workers and the client. From the project's root:
#   docker build -f deploy/Dockerfile -t llc-dask .
FROM python:3.12-slim

COPY pyproject.toml README.md /src/
COPY llc_dask /src/llc_dask
RUN pip install --no-cache-dir /src && rm -r /src

# The home folder is where numba keeps the compiled kernels.
RUN useradd --create-home --uid 1000 llc
USER 1000
WORKDIR /home/llc

CMD ["llc-dask", "--help"]
