# Written for GNU make 3.81, which macOS ships.

QUESTION ?= What is the capital of France?
# Taken unexpanded and passed through the environment, so that $ and quotes stay text.
override QUESTION := $(value QUESTION)
export QUESTION

PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11 python
# For two cores: the tests also wait on timers, but each worker pays for a stack of its own.
WORKERS ?= 3
SEED ?= 1
JOBS ?= 200
SECONDS_EACH ?= 60
SIDE_ROLES := knowledge,background,inference,learner,api
# Exits with 0 on a Python for which onnxruntime has a wheel. Before macOS 13 the newest is 3.12,
# on macOS 13 and on Intel Macs it is 3.13, and elsewhere 3.14.
IS_USABLE := import platform, sys; mac = int(platform.mac_ver()[0].split(".")[0] or 0); \
    newest = 14 if not mac else 12 if mac < 13 else \
    13 if mac == 13 or platform.machine() == "x86_64" else 14; \
    sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, newest))
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --prefer-binary --quiet --disable-pip-version-check
# An editable install compiles none of our source. Where Python writes no bytecode, every command
# would then compile all that it imports.
COMPILE := $(BIN)/python -m compileall -q -x templates src workflows activities
# A .venv cannot be moved, so its stamps name the folder that it was built in.
HERE := $(shell pwd -P | cksum | cut -d ' ' -f 1)
INSTALLED := .venv/.installed-$(HERE)
DEV_INSTALLED := .venv/.dev-installed-$(HERE)
IF_BROKEN := $(shell test -x $(BIN)/python && test -x $(BIN)/cerebrum || echo always)

.PHONY: run setup test test-slow eval lint docs freeze chaos fuzz clean always
.PHONY: bench bench-knowledge bench-packs bench-routing bench-tuning replay-providers

run: $(INSTALLED)
	@$(COMPILE)
	@$(BIN)/cerebrum run quick_qa -- "$$QUESTION" 2>&1

setup: $(INSTALLED)
	@$(COMPILE)
	@echo "Cerebrum is installed. To put it on your path: source .venv/bin/activate"

test: $(DEV_INSTALLED)
	@$(COMPILE)
	$(BIN)/python -m pytest -n $(WORKERS) --dist loadgroup --no-loadscope-reorder

test-slow: $(DEV_INSTALLED)
	$(BIN)/python -m pytest -m slow

# On a stack of its own, which is gone afterwards.
eval: $(DEV_INSTALLED)
	@export CEREBRUM_HOME="$$(mktemp -d)" CEREBRUM_WITHOUT=$(SIDE_ROLES); \
	trap '$(BIN)/cerebrum down; rm -rf "$$CEREBRUM_HOME"' EXIT; \
	$(BIN)/cerebrum eval scenarios/ examples/

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src worker.py
	$(BIN)/lint-imports

docs: $(DEV_INSTALLED)
	$(BIN)/python docs/generate.py

freeze: $(DEV_INSTALLED)
	$(BIN)/python -m pytest -x tests/releases/record.py tests/histories/record.py

chaos: $(DEV_INSTALLED)
	$(BIN)/python -m tests.chaos --seed $(SEED) --jobs $(JOBS)

fuzz: $(INSTALLED)
	@$(INSTALL) --editable '.[fuzz]'
	$(BIN)/python -m tests.fuzz.run --seconds $(SECONDS_EACH)

bench: $(DEV_INSTALLED)
	$(BIN)/python -m benchmarks $(PARTS)

bench-knowledge: $(DEV_INSTALLED)
	$(BIN)/python -m benchmarks.knowledge "$(or $(DATA),$(error Name the data: make $@ DATA=folder))"

bench-packs: $(DEV_INSTALLED)
	$(BIN)/python -m benchmarks.packs

bench-routing: $(DEV_INSTALLED)
	$(BIN)/python -m benchmarks.routing "$(or $(DATA),$(error Name the data: make $@ DATA=folder))"

bench-tuning: $(DEV_INSTALLED)
	$(BIN)/python -m benchmarks.tuning "$(or $(DATA),$(error Name the data: make $@ DATA=folder))" $(addprefix --price ,$(PRICES))

replay-providers: $(DEV_INSTALLED)
	$(BIN)/python -m benchmarks.provider_replay "$(or $(DATA),$(error Name the data: make $@ DATA=folder))"

clean:
	rm -rf .venv build dist *.egg-info .*_cache .hypothesis .fuzz
	find . -name __pycache__ -type d -prune -exec rm -rf {} +

$(INSTALLED): pyproject.toml $(IF_BROKEN)
	@$(BIN)/pip --version 2>/dev/null | grep -qF "$$(pwd -P)/.venv/" && \
	    $(BIN)/python -c '$(IS_USABLE)' || { \
	    for python in $(PYTHON); do \
	        "$$python" -c '$(IS_USABLE)' 2>/dev/null && \
	            echo "Creating .venv with $$python" && "$$python" -m venv --clear .venv && exit; \
	    done; \
	    echo "Cerebrum needs Python 3.11 or newer with its venv module (tried: $(PYTHON))." >&2; \
	    echo "The newest that works is 3.14; on an Intel Mac or macOS 13, 3.13; before that, 3.12." >&2; \
	    echo "Install one, or name it: make PYTHON=/path/to/python3" >&2; \
	    exit 1; \
	}
	@echo "Installing Cerebrum and its dependencies into .venv (about 1 GB, a few minutes)"
	@$(INSTALL) --editable .
	@touch $@

$(DEV_INSTALLED): $(INSTALLED)
	@echo "Installing the development tools into .venv"
	@$(INSTALL) --editable '.[dev]'
	@touch $@
