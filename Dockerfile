# One image for the scheduler, the workers and the build job. PyPI's torch brings its own CUDA libraries.
FROM python:3.12-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /src/
COPY pipeline /src/pipeline
COPY styles /src/styles
COPY vqagen /src/vqagen
RUN pip install --no-cache-dir '/src[s3]' && rm -rf /src

ENV HF_HOME=/models/huggingface VQAGEN_CACHE=/models/vqagen NUMBA_CACHE_DIR=/models/numba
WORKDIR /out
CMD ["vqagen", "--help"]
