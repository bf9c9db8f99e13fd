PYTHON ?= python3
BIN := .venv/bin
# Runs a command in a network that has only loopback. Linux only.
OFFLINE := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' -
INSTALL := $(BIN)/uv pip install --python $(BIN)/python
FLINK := .venv/servers/flink
KERNELS := $(shell find core -name '*.pyx' -o -name '*.h')

.PHONY: bench fuzz setup demo wheels generated manual test test-slow test-crashes test-install test-lowest test-newest \
  test-newest-all test-manual test-exhaustive test-flink test-contract test-dataflow lint types lock

setup: .venv/built .venv/locked

$(BIN)/uv:
	@echo "Making the environment .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

# All that the demo needs. Its modules are compiled when they are first imported.
.venv/slim: requirements.lock | $(BIN)/uv
	@echo "Installing what converting needs"
	@$(INSTALL) --constraint requirements.lock --requirement slim/pyproject.toml Cython setuptools
	@touch $@

.venv/locked: requirements.lock | .venv/slim
	@echo "Installing TensorFlow, the extras and the test tools"
	@$(INSTALL) --compile-bytecode --requirement requirements.lock
	@touch $@

# A kernel that was built for one Python would be imported in place of the one for the stable ABI.
.venv/built: .venv/slim setup.py pyproject.toml $(KERNELS)
	@echo "Compiling tfshard's kernels"
	@find core -name '*.cpython-*.so' -delete
	@$(INSTALL) --no-deps --no-build-isolation --reinstall --editable .
	@$(BIN)/python -m compileall -q app core pipelines transforms
	@touch $@

demo: .venv/built
	@echo "Generating samples in demo/"
	@$(BIN)/python docs/examples/demo.py demo

wheels: setup
	$(BIN)/python -m tools.wheels dist

test: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --quiet -m "not slow and not exhaustive"

test-slow: setup
	$(BIN)/pytest --quiet -m "slow and not exhaustive" --ignore tests/test_docs.py

test-manual: setup
	$(BIN)/pytest --quiet -m slow tests/test_docs.py

test-exhaustive: setup $(FLINK)/fetched
	$(BIN)/pytest --quiet -m exhaustive
	$(OFFLINE) $(BIN)/pytest --quiet -m exhaustive tests/flink

$(FLINK)/fetched: tests/flink/pom.xml
	rm -rf $(FLINK)
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$(CURDIR)/$(FLINK)"
	mvn --batch-mode --quiet dependency:copy -Dartifact=org.apache.flink:flink-kubernetes-operator-api:1.10.0 \
	  -DoutputDirectory="$(CURDIR)/$(FLINK)/schemas"
	touch $@

# Beam's Java servers listen on every interface, whichever host they are told.
test-flink: setup $(FLINK)/fetched
	$(OFFLINE) $(BIN)/pytest --quiet -m "not exhaustive" tests/flink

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
	$(INSTALL) --quiet obstore
	$(BIN)/python -m benchmarks

test-install: setup
	tests/install.sh

test-lowest: setup
	tests/lowest.sh

test-newest: setup
	tests/newest.sh

test-newest-all: setup
	tests/newest.sh all

generated: setup
	$(BIN)/python -m tools

manual: setup
	UPDATE_MANUAL=1 $(BIN)/pytest --numprocesses auto --quiet tests/test_docs.py -k every_block
	$(BIN)/python docs/examples/fundus_picture.py docs/fundus.jpg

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
