# Every target does its own set-up. Paths stay relative, so the checkout may lie anywhere.
# With .venv/bin first on PATH, the programs that set-up links there are found too.
RUN = PATH="$$PWD/.venv/bin:$$PATH"

# Under LC_ALL=C, Python cannot start from a checkout whose path is not ASCII.
ifneq ($(filter C POSIX,$(LC_ALL)),)
unexport LC_ALL
endif

.PHONY: help install demo test test-integration test-system airflow lint constraints

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-16s %s\n", $$1, $$2 }'

install: ## Set up .venv and Java
	@sh scripts/venv.sh dev
	@sh scripts/programs.sh java
	@.venv/bin/python -m fmn_pipelines.stages.build_class_archive

demo: ## Learn from a synthetic log, into ./demo, and show suggestions
	@sh scripts/venv.sh all
	@sh scripts/programs.sh java
	@.venv/bin/fmn demo

test: install ## Run the quick tests; ARGS go to pytest
	@sh scripts/programs.sh redis-server
	@$(RUN) .venv/bin/pytest -m "not integration and not system" $(ARGS)

test-integration: install ## Test Spark stages, whole runs, the HTTP service and the browser
	@sh scripts/programs.sh redis-server chromium nginx
	@$(RUN) .venv/bin/pytest -m integration $(ARGS)

test-system: install ## Run whole jobs under Airflow, on a cluster, and killed midway
	@$(RUN) .venv/bin/pytest -m system $(ARGS)

airflow: ## Start Airflow with the daily DAG; LOGS, OUT and CONFIG say what it runs on
	@sh scripts/venv.sh all
	@sh scripts/programs.sh java
	@sh scripts/airflow.sh

lint: ## Check style, types and the direction of imports
	@sh scripts/venv.sh dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

constraints: ## Pin the newest allowed versions, Airflow's too
	@sh scripts/venv.sh dev
	@sh scripts/constraints.sh
