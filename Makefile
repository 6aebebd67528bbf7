PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test lint bench soak fuzz openapi

serve: .venv/.base
	$(BIN)/clusterd serve $(ARGS)

test: .venv/.test
	$(BIN)/pytest $(ARGS)

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@2.6.12 lint --error-on-warnings service/clusterd/web/*.js

bench: .venv/.bench
	$(BIN)/python -m tests.benchmarks $(ARGS)

soak: .venv/.test
	$(BIN)/python -m tests.soak

fuzz: .venv/.test
	FUZZ_EXAMPLES=$(or $(EXAMPLES),20000) $(BIN)/pytest tests/tables/test_fuzz.py tests/api/test_schema.py tests/api/test_bad_input.py

openapi: .venv/.base
	$(BIN)/clusterd openapi > openapi/openapi.json

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# One marker for each set of dependencies; "base" is the product alone.
.venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.$(if $(filter base,$*),,[$*])'
	$(BIN)/python -m compileall -q service
	touch $@
