# One image for the driver, the scheduler and the workers. From the top of the checkout:
#   docker build --file deploy/Dockerfile --tag kompute-dask .
FROM python:3.11-slim-bookworm

COPY deploy/requirements.txt /opt/kompute-dask/
RUN pip install --no-cache-dir --no-deps --only-binary :all: --requirement /opt/kompute-dask/requirements.txt

COPY pyproject.toml README.md /opt/kompute-dask/
COPY kompute_dask /opt/kompute-dask/kompute_dask
COPY jobs /opt/kompute-dask/jobs
RUN pip install --no-cache-dir --no-deps /opt/kompute-dask && pip check

# Workers load these kernels, whichever recent processor they get, and compile nothing.
ENV NUMBA_CACHE_DIR=/opt/kompute-dask/kernels
RUN kompute-dask compile --portable

RUN useradd --uid 10001 --no-create-home --home-dir /tmp kompute
USER 10001
WORKDIR /tmp

# Other caches go to /tmp, the one folder that must be writable.
ENV HOME=/tmp \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1 \
    PYTHONUNBUFFERED=1

CMD ["kompute-dask", "--help"]
