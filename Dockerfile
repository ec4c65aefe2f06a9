FROM python:3.11-slim

# XGBoost needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /src/
COPY calfair /src/calfair
COPY expectations /src/expectations
COPY templates /src/templates
# The CPU build of XGBoost stands in for `xgboost`, as in overrides.txt.
RUN cd /src \
    && echo xgboost > excludes.txt \
    && pip install --no-cache-dir --constraint constraints.txt uv \
    && uv pip install --system --no-cache --compile-bytecode --constraint constraints.txt \
        --excludes excludes.txt --group cpu ".[celery,postgres,s3,delta]"

# A new named volume takes its owner from the folder it is mounted on.
ENV AIRFLOW_HOME=/opt/airflow
RUN useradd --uid 50000 --create-home airflow \
    && mkdir -p $AIRFLOW_HOME/dags/demo $AIRFLOW_HOME/dags/yours $AIRFLOW_HOME/logs \
    && chown -R airflow $AIRFLOW_HOME
USER airflow
WORKDIR $AIRFLOW_HOME
