PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
USABLE := .venv/.usable
ACTIONLINT_VERSION := v1.7.12
ACTIONLINT := .tools/$(ACTIONLINT_VERSION)/actionlint
SPARK_VERSIONS := 3.5 4.0 4.1 4.2
RUNTIMES := $(basename $(notdir $(wildcard requirements/runtimes/*.txt)))
# A file's tests stay in one process, because they share its servers. ARGS=-n0 runs everything in one.
IN_PARALLEL := -n 2 --dist loadfile

# The tests start hundreds of Pythons, each of which would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := help
.PHONY: help setup demo test test-spark test-cluster test-versions test-models test-lmms-eval lint lint-workflows generate bench dist environment lock

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-15s %s\n", $$1, $$2}' Makefile

setup: $(READY) ## Create .venv with the package, the local engines and the development tools

$(READY): setup.cfg requirements/dev.txt
	$(PYTHON) -m venv .venv
	@# The demo's pyspark-client installs the same folder as pyspark.
	$(BIN)/python -m pip uninstall --quiet --quiet --yes pyspark-client
	$(BIN)/python -m pip install --quiet --constraint requirements/dev.txt --editable ".[local,dev]"
	touch $@ $(USABLE)

# The demo needs only Sail. An environment that has all of Spark keeps it.
$(USABLE): setup.cfg requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint requirements/dev.txt --editable ".[$(if $(wildcard $(READY)),local,sail)]"
	touch $@

demo: $(USABLE) ## Build probes from examples/annotations.jsonl, and show a few
	$(BIN)/pope-spark build --input examples/annotations.jsonl --output out/demo
	@$(BIN)/python examples/show_probes.py out/demo

test: $(READY) ## Run the tests, on Sail; those that need Java or Chromium skip without them
	$(BIN)/python -m pytest $(IN_PARALLEL) --durations=10 $(ARGS)

test-spark: $(READY) ## Run the tests that start a local Apache Spark
	$(BIN)/python -m pytest $(IN_PARALLEL) -m "spark and not cluster and not models and not versions" --durations=10 $(ARGS)

test-cluster: $(READY) dist .venv-spark-3.5/.ready .venv-readers/.ready ## Test on a Spark cluster, Spark Connect and an S3 server, and under faults
	$(BIN)/python -m pytest $(IN_PARALLEL) -m cluster --durations=10 $(ARGS)

test-versions: $(READY) environment $(SPARK_VERSIONS:%=.venv-spark-%/.ready) $(RUNTIMES:%=.venv-runtime-%/.ready) .venv-airflow/.ready ## Test on Spark 3.5 to 4.2, YARN, HDFS, catalogs, the platforms' packages and Airflow
	$(BIN)/python -m pytest $(IN_PARALLEL) -m versions --durations=10 $(ARGS)

test-models: .venv-models/.ready ## Detect, ask and train with real models; it downloads PyTorch and 700 MB of weights
	.venv-models/bin/python -m pytest -m models $(addprefix tests/models/test_,real_model.py local_model.py detect.py data_sets.py exported_splits.py) $(ARGS)

.venv-models/.ready: $(READY) requirements/models.txt
	$(PYTHON) -m venv $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --requirement requirements/models.txt --editable ".[local,models]"
	touch $@

test-lmms-eval: $(READY) .venv-lmms-eval/.ready ## Run an export through the real lmms-eval
	$(BIN)/python -m pytest -m harness $(ARGS)

# Every requirement at the lowest version that setup.cfg allows.
.venv-spark-3.5/.ready: $(READY)
	rm -rf $(@D) && $(PYTHON) -m venv --without-pip $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D) --resolution lowest-direct --editable ".[spark35]"
	touch $@

.venv-spark-%/.ready: requirements/spark-%.txt $(READY)
	rm -rf $(@D) && $(PYTHON) -m venv --without-pip $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --requirement $< --editable .
	touch $@

# A Python of this version for uv, which downloads one if there is none, but does not look among pyenv's.
python_of = $(firstword $(wildcard $(HOME)/.pyenv/versions/$(1).*/bin/python) $(1))
RUNTIME_PYTHON = $(call python_of,$(shell sed -n 's/^# Python //p' $<))

# A platform's packages, and then the wheel as docs/guides/cluster.md installs it. The tests run the checkout's code.
.venv-runtime-%/.ready: requirements/runtimes/%.txt setup.cfg | dist
	$(BIN)/uv venv --quiet --clear --python $(RUNTIME_PYTHON) $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --requirement $<
	$(BIN)/python -m pip --python $(@D) install --quiet --no-compile dist/*.whl "pyarrow<25" "pandas<3"
	touch $@

.venv-readers/.ready .venv-airflow/.ready: .venv-%/.ready: requirements/%.txt | $(READY)
	rm -rf $(@D) && $(PYTHON) -m venv --without-pip $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --requirement $<
	touch $@

.venv-lmms-eval/.ready: requirements/lmms-eval.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@

lint: $(READY) ## Run ruff on all code, and strict mypy on the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lint-workflows: $(ACTIONLINT) ## Run actionlint on the GitHub Actions workflows; needs Go
	$(ACTIONLINT) .github/workflows/*.yml

$(ACTIONLINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)

generate: $(READY) ## Rewrite the manual's tables of options, and the editors' stub, from the declarations
	$(BIN)/python tools/option_tables.py
	$(BIN)/python tools/stub.py

bench: $(READY) $(if $(findstring --pictures,$(ARGS))$(findstring --ask,$(ARGS)),.venv-models/.ready) ## Run the benchmarks; ARGS="--help" lists the choices
	$(BIN)/python -m benchmarks $(ARGS)

dist: $(READY) ## Build the wheel, and a zip for spark-submit --py-files
	rm -rf build dist
	$(BIN)/python -m build --quiet --wheel
	cd build/lib && ../../$(BIN)/python -m zipfile --create ../../dist/pope_spark.zip pope_spark

environment: dist ## Pack a Python environment with the package, for spark-submit --archives
	$(PYTHON) -m venv --without-pip build/environment
	$(BIN)/uv pip install --quiet --compile-bytecode --link-mode copy --python build/environment \
		--constraint requirements/dev.txt dist/*.whl pandas
	tar -czf dist/environment.tar.gz -C build/environment .

lock: $(READY) ## Pin the development versions anew in requirements/dev.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra local --extra dev --output-file requirements/dev.txt $(ARGS) setup.cfg
