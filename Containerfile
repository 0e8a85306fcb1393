# docker build --file Containerfile --tag REGISTRY/rtbss .
FROM python:3.15-slim

COPY pyproject.toml README.md LICENSE /source/
COPY rtbss /source/rtbss
COPY daemon /source/daemon
COPY clients /source/clients
RUN pip install --no-cache-dir '/source[cluster]' && rm -r /source

# Kernels are compiled for the processor that runs them, so at a pod's first start and not here.
ENV NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
EXPOSE 7710-7713
ENTRYPOINT ["rtbss"]
CMD ["serve", "--config", "/etc/rtbss/rtbss.toml"]
