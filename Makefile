PYTHON ?= python3
BIN := .venv/bin
SMALL := --overrides overrides.txt --group cpu
INSTALL := $(BIN)/python -m uv pip install --quiet --compile-bytecode --constraint constraints.txt $(SMALL)

.PHONY: demo airflow test lint bench constraints pins

demo: .venv/installed
	$(BIN)/calfair demo --out demo-output

airflow: .venv/installed
	$(BIN)/python -m calfair.demo.serve local --out demo-output/airflow

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks

constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev $(SMALL) --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

pins: $(BIN)/uv
	echo apache-airflow==$(AIRFLOW) | $(BIN)/uv pip compile - pyproject.toml .ci/pins/providers.in \
		--extra postgres --extra mysql --extra s3 --extra delta --overrides overrides.txt \
		--constraint $(CONSTRAINTS) --python-version 3.12 --no-header --no-annotate --quiet \
		--output-file .ci/pins/airflow-$(AIRFLOW).txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt overrides.txt | $(BIN)/uv
	@echo "Installing calfair into .venv"
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	@touch $@
