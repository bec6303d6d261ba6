FROM python:3.14-slim

RUN apt-get update && apt-get install --yes --no-install-recommends tesseract-ocr \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --system --create-home --uid 10001 onnie \
    && install -d -o onnie -g onnie -m 700 /data \
    && install -d -o onnie -g onnie /opt/onnie-programs
ENV ONNIE_DATA_DIR=/data ONNIE_CACHE_DIR=/opt/onnie-programs HF_HOME=/data/huggingface \
    PYTHONUNBUFFERED=1

COPY requirements.txt /src/
RUN pip install --no-cache-dir --requirement /src/requirements.txt
COPY . /src
RUN pip install --no-cache-dir --no-deps /src

USER onnie
WORKDIR /data
# Backups need Postgres's client programs.
RUN python -c "from onnie.supervisor.programs import SERVICES_BUNDLE; SERVICES_BUNDLE.install()"
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["onnie"]
CMD ["serve", "web", "--host", "0.0.0.0"]
