# `make help` lists the targets. docs/using/commands.md describes the variables.

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEV_READY := .venv/.ready-to-develop

# CC is also make's name for the C compiler. From the environment, it counts only if it looks
# like a compute capability. It never reaches a child, where it would break any C build.
ifeq ($(origin CC),command line)
  capabilities := $(value CC)
else
  capabilities := $(filter 1% 7% 8% 9% sm% SM% compute_%,$(value CC))
endif
ifneq ($(capabilities),)
  unexport CC
  MAKEOVERRIDES :=
endif

# `$(call option,--flag,text)` is --flag='text', or nothing if the text is empty.
option = $(if $(2),$(1)=$(call quoted,$(2)))
quoted = '$(subst ','\'',$(1))'
# Other tools export names such as CUDA and CPU, so these come only from make's command line.
given = $(if $(filter command line,$(origin $(1))),$(value $(1)))
MATRIX_OPTION = $(call option,--matrix,$(call given,MATRIX))
ROW_OPTIONS = $(strip $(MATRIX_OPTION) $(call option,--cc,$(capabilities)) \
  $(call option,--tf,$(call given,TF)) $(call option,--cuda,$(call given,CUDA)) \
  $(call option,--strategy,$(call given,STRATEGY)) \
  $(call option,--jobs,$(call given,JOBS)) $(call option,--min-disk,$(call given,MIN_DISK)))
# `$(call switch,--flag,NAME)` is --flag if NAME says yes. It must say yes or no, or be absent.
answer = $(shell printf %s $(call quoted,$(strip $(call given,$(1)))) | tr 'A-Z ' 'a-z_')
switch = $(if $(filter 1 y yes t true on,$(call answer,$(2))),$(1),$(if \
  $(filter-out 0 n no f false off,$(call answer,$(2))),$(error $(2) must be yes or no (or 1, true, \
  on; 0, false, off), not '$(call given,$(2))')))
CPU_OPTION = $(call switch,--cpu,CPU)
WHEEL_OPTIONS = $(call option,--wheel,$(call given,WHEEL)) $(call switch,--assemble,ASSEMBLE)
UNDO_OPTION = $(call switch,--undo,UNDO)
CONTAINER_OPTIONS = $(call option,--image,$(call given,IMAGE)) $(call option,--gpu,$(call given,GPU)) \
  $(CPU_OPTION) $(call switch,--tune,TUNE) $(call switch,--print,PRINT)
IMAGE_ARGUMENT = $(if $(call given,IMAGE),-- $(call quoted,$(call given,IMAGE)))

.PHONY: help setup fix build build-all run lab verify proof doctor publish sif wheel list lock outdated cache clean
.PHONY: test unit test-source test-slow test-gpu bench lint format docs pins dist

## Using

help: ## Show this list
	@awk -F ':.*## ' '/^## / { print (shown++ ? "\n" : "") substr($$0, 4) } \
	  /^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

fix: $(READY) ## Mend the active venv or conda environment: [CC=12.0] [DRY_RUN=1] [UNDO=1] [VERBOSE=1] [WHEEL=] [IMAGE=mine TAG=mine:fixed]
	@$(BIN)/tf-blackwell fix $(if $(UNDO_OPTION),,$(call option,--cc,$(capabilities))) $(UNDO_OPTION) \
	  $(call option,--python,$(call given,PY)) $(call switch,--dry-run,DRY_RUN) $(CPU_OPTION) \
	  $(call switch,--verbose,VERBOSE) $(WHEEL_OPTIONS) \
	  $(call option,--image,$(call given,IMAGE)) $(call option,--tag,$(call given,TAG))

build: $(READY) ## Build and test an image: [CC=12.0] [FLAVOR=dev,huggingface] [TF=2.21] [CUDA=12.9] [REQUIREMENTS=file] [WHEEL=] [STRATEGY=source] [REFRESH=1]
	$(BIN)/tf-blackwell build $(ROW_OPTIONS) $(call option,--flavor,$(call given,FLAVOR)) $(CPU_OPTION) \
	  $(call switch,--refresh,REFRESH) $(call option,--requirements,$(call given,REQUIREMENTS)) $(WHEEL_OPTIONS)

build-all: $(READY) ## Build every row, and end with a table: [STRATEGY=retarget]
	$(BIN)/tf-blackwell build --all $(ROW_OPTIONS) $(CPU_OPTION) $(call switch,--refresh,REFRESH)

run: $(READY) ## Run a command in an image, in this folder: [CMD='python train.py'] [IMAGE=] [GPU=0] [CPU=1] [TUNE=1] [PRINT=1]
	@$(BIN)/tf-blackwell run $(CONTAINER_OPTIONS) $(if $(call given,CMD),sh -c $(call quoted,$(call given,CMD)))

lab: $(READY) ## Serve JupyterLab on loopback, in this folder: [PORT=8888] [IMAGE=] [GPU=0] [CPU=1] [TUNE=1] [PRINT=1]
	@$(BIN)/tf-blackwell lab $(CONTAINER_OPTIONS) $(call option,--port,$(call given,PORT))

verify: $(READY) ## Test an image on each GPU of this machine: [IMAGE=tf-blackwell] [GPU=0] [CPU=1] [SPEED=1]
	$(BIN)/tf-blackwell verify $(call option,--gpu,$(call given,GPU)) $(CPU_OPTION) $(call switch,--speed,SPEED) \
	  $(IMAGE_ARGUMENT)

proof: $(READY) ## Write dist/gpu-proof, which tries the kernels on a GPU with no Docker
	$(BIN)/tf-blackwell proof

doctor: $(READY) ## Examine this machine, or an error log: [LOG=error.txt]
	@$(BIN)/tf-blackwell doctor $(MATRIX_OPTION) $(call option,--log,$(call given,LOG))

publish: $(READY) ## Push a verified image: REGISTRY=HOST/PATH [IMAGE=tf-blackwell] [UNVERIFIED=1] [SIGN=1]
	$(BIN)/tf-blackwell publish $(MATRIX_OPTION) $(call option,--registry,$(call given,REGISTRY)) \
	  $(call switch,--allow-unverified,UNVERIFIED) $(call switch,--sign,SIGN) $(IMAGE_ARGUMENT)

sif: $(READY) ## Write tf-blackwell.sif, for Apptainer: [IMAGE=tf-blackwell]
	$(BIN)/tf-blackwell sif $(IMAGE_ARGUMENT)

wheel: $(READY) ## Write a wheel to dist/, which becomes an index: [CC=12.0] [TF=2.21] [PY=3.11] [STRATEGY=source]
	$(BIN)/tf-blackwell wheel $(ROW_OPTIONS) $(call option,--python,$(call given,PY))

list: $(READY) ## List the images in images.yaml
	@$(BIN)/tf-blackwell list $(MATRIX_OPTION)

lock: $(READY) ## Bring images.lock into line with images.yaml: [UPGRADE=1]
	$(BIN)/tf-blackwell lock $(MATRIX_OPTION) $(call switch,--upgrade,UPGRADE)

outdated: $(READY) ## List newer TensorFlow, CUDA and cuDNN releases
	@$(BIN)/tf-blackwell outdated $(MATRIX_OPTION)

cache: $(READY) ## Show the disk that the cache and the builder stages take
	@$(BIN)/tf-blackwell cache

clean: $(READY) ## Free the disk that builder stages take; images and the cache stay
	$(BIN)/tf-blackwell cache clean --stages

setup: $(READY) ## Make .venv; the other targets do this when needed

$(READY): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or later is needed")'
	@# The package bundles the lock, and cannot be installed while that is deleted.
	@test -f images.lock || echo 'format_version: 1' >images.lock
	@echo "Installing tf-blackwell and the libraries that it needs into .venv. This happens once." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --no-compile --constraint requirements-dev.txt --editable .
	@touch $@

## Maintaining

$(DEV_READY): $(READY)
	@echo "Installing the linters and test tools into .venv." >&2
	@$(BIN)/python -m pip install --quiet --no-compile --requirement requirements-dev.txt
	@touch $@

test: tools lint ## Run lint, unit and integration tests; builds the default image with Docker
	$(BIN)/pytest tests/unit tests/integration

unit: $(DEV_READY) ## Run the fast tests, which need no Docker
	$(BIN)/pytest tests/unit

test-source: tools $(DEV_READY) ## Run the source builder and bake with real Bazel and buildx
	$(BIN)/pytest -m 'source and not slow' tests/integration

test-slow: tools $(DEV_READY) ## Run what is too long for CI: every row, strategy and flavor, and torch
	$(BIN)/pytest -m slow --verbose --durations=0 tests/integration

test-gpu: $(DEV_READY) ## Run the tests that need a GPU; they fail without one
	$(BIN)/pytest -m gpu --verbose tests/integration

bench: $(DEV_READY) ## Measure each goal beside its baseline: [ONLY='matrix doctor audit retarget first-step fix setup buildx build']
	$(BIN)/python -m benchmarks $(foreach group,$(call given,ONLY),$(call quoted,$(group)))

lint: $(DEV_READY) ## Run ruff, mypy, import-linter and shellcheck, and check the lock against the matrix
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/shellcheck --external-sources scripts/*.sh scripts/*/*.sh .github/scripts/*.sh examples/*/*.sh .ci/run \
	  tests/check-machine.sh tests/support/device/nvidia-smi
	$(BIN)/tf-blackwell lock --check

format: $(DEV_READY) ## Format the Python code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: $(DEV_READY) ## Write the troubleshooting page, the matrix's JSON schema and Dockerfile.default
	$(BIN)/python -m tf_blackwell.doctor.page >docs/using/troubleshooting.md
	$(BIN)/python -c 'from tf_blackwell.matrix import schema; print(schema.json_schema(), end="")' \
	  >images.schema.json
	$(BIN)/tf-blackwell render "$$($(BIN)/tf-blackwell list | awk 'NR == 2 { print $$1 }')" >Dockerfile.default

pins: $(DEV_READY) ## Update requirements-dev.txt from pyproject.toml
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate \
	  --group dev pyproject.toml --output-file requirements-dev.txt

dist: $(DEV_READY) ## Package tf-blackwell itself into dist/
	$(BIN)/uv build

# What the tests cannot fetch for themselves.
.PHONY: tools
tools:
	@sh tests/check-machine.sh
