PYTHON ?= python3
BIN := .venv/bin
# Runs a command in a network that has only loopback. Linux only.
OFFLINE := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' -
FLINK := .venv/servers/flink
KERNELS := $(shell find core -name '*.pyx' -o -name '*.h')

.PHONY: bench fuzz setup demo reference test test-slow test-crashes test-install test-lowest test-flink test-contract test-dataflow lint types lock

setup: .venv/built

.venv/locked: requirements.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv pip install --compile-bytecode --quiet --python $(BIN)/python --requirement requirements.lock
	touch $@

.venv/built: .venv/locked setup.py pyproject.toml $(KERNELS)
	$(BIN)/uv pip install --compile-bytecode --quiet --python $(BIN)/python --no-deps --no-build-isolation --reinstall --editable .
	$(BIN)/python -m compileall -q app core pipelines transforms
	touch $@

demo: setup
	$(BIN)/python docs/examples/demo.py demo

test: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --quiet -m "not slow"

test-slow: setup
	$(BIN)/pytest --quiet -m slow

$(FLINK)/fetched: tests/flink/pom.xml
	rm -rf $(FLINK)
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$(CURDIR)/$(FLINK)"
	mvn --batch-mode --quiet dependency:copy -Dartifact=org.apache.flink:flink-kubernetes-operator-api:1.10.0 \
	  -DoutputDirectory="$(CURDIR)/$(FLINK)/schemas"
	touch $@

# Beam's Java servers listen on every interface, whichever host they are told.
test-flink: setup $(FLINK)/fetched
	$(OFFLINE) $(BIN)/pytest --quiet tests/flink

test-contract: setup $(FLINK)/fetched
	EVERY_FORMAT=1 $(OFFLINE) $(BIN)/pytest --quiet tests/flink/test_contract.py

# Google's clients must have nothing to reach but the stand-ins.
test-dataflow: setup
	$(OFFLINE) $(BIN)/pytest --quiet tests/dataflow

fuzz: setup
	$(BIN)/python -m tests.fuzz

test-crashes: setup
	$(BIN)/python -m tests.crashes
	$(BIN)/python -m tests.crashes --plant --faults kill --points 100

bench: setup $(FLINK)/fetched
	sh tests/servers/install.sh
	$(BIN)/uv pip install --quiet --python $(BIN)/python obstore
	$(BIN)/python -m benchmarks

test-install: setup
	tests/install.sh

test-lowest: setup
	tests/lowest.sh

reference: setup
	$(BIN)/python docs/reference.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow setup.py's folder mapping, so it is shown the package as a tree of links.
types: setup
	tree=$$(mktemp -d) && mkdir $$tree/tfshard \
	  && ln -s "$(CURDIR)"/app/* "$(CURDIR)"/core "$(CURDIR)"/pipelines "$(CURDIR)"/transforms $$tree/tfshard \
	  && MYPYPATH=$$tree $(BIN)/mypy --package tfshard; status=$$?; rm -r $$tree; exit $$status

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
	  pyproject.toml --output-file requirements.lock
