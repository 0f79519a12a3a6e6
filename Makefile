# Every target sets up what it needs, in .venv and .tools. Only Python 3.11 or later, git and make are assumed.

BIN := .venv/bin
INSTALLED := .venv/installed
SOURCES := proto integration host_agent coordinator web cli
PROTOC := PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -I proto proto/plait_proto/v1/host.proto
GENERATORS := python grpc_python mypy mypy_grpc
NPM := PATH="$(CURDIR)/$(BIN):$$PATH" npm --prefix web/ui --silent
DASHBOARD := web/plait_web/static/index.html
PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)

# Tests wait for processes as much as they compute.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) \* 3 / 2)

.PHONY: demo test lint bench proto lock setup

demo: setup
	$(BIN)/plait demo

test: setup
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal $(ARGS)

bench: setup
	$(BIN)/python -m tests.bench $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/buf lint proto
	$(BIN)/python -m plait_web.describe | $(NPM) run types
	$(NPM) run lint
	@rm -rf .tools/generated && mkdir -p .tools/generated
	@$(PROTOC) $(GENERATORS:%=--%_out=.tools/generated) 2>.tools/protoc.log || { cat .tools/protoc.log; exit 1; }
	@cd .tools/generated && for file in $$(find . -type f); do cmp $$file ../../proto/$$file || \
		{ echo "The generated code is out of date. Run: make proto"; exit 1; }; done

proto: $(INSTALLED)
	$(PROTOC) $(GENERATORS:%=--%_out=proto)

# Pins stay as they are unless pyproject.toml rules them out. To move them all: make lock ARGS=--upgrade
lock: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --quiet \
		--python-version 3.11 --no-annotate --custom-compile-command "make lock" -o requirements-dev.txt $(ARGS)

# Compiled here because Python may have been told not to, and would then compile at every start of the command.
setup: $(INSTALLED) $(DASHBOARD)
	@$(BIN)/python -m compileall -q -x /ui/ $(SOURCES)

$(DASHBOARD): web/ui/node_modules/.package-lock.json $(wildcard web/ui/*.* web/ui/src/*.* web/ui/src/*/*)
	$(NPM) run build

web/ui/node_modules/.package-lock.json: web/ui/package-lock.json | $(INSTALLED)
	$(NPM) ci

$(INSTALLED): pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements-dev.txt --group dev -e .
	@touch $@

$(BIN)/uv:
	$(or $(PYTHON),$(error Plait needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python)) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements-dev.txt uv
