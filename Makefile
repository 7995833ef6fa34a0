# The first target that needs it sets up .venv. `make PYTHON=...` picks the interpreter.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
# The CUDA version that the NVIDIA driver supports, if there is one.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA [A-Z ]*Version: *\([0-9][0-9]*\).*/\1/p' | head -n 1)
# CUDA 13 compiles only for compute capability 7.5 and later, whatever the driver supports.
OLD_GPU := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | awk '$$1 + 0 > 0 && $$1 + 0 < 7.5')
GPU := $(if $(CUDA),$(if $(filter 12,$(CUDA))$(OLD_GPU),cuda12,cuda13))
# Without a driver, tests compile the CUDA text with NVRTC, which exists for Linux only.
NVRTC := $(if $(GPU),,$(if $(filter Linux,$(shell uname)),nvrtc))
COMMA := ,
INSTALL ?= $(BIN)/pip install --disable-pip-version-check
install = $(INSTALL) --quiet -e '.[$(subst $() ,$(COMMA),$(strip $1 $(GPU)))]'

.PHONY: demo test pytest lint gpu-check bench bench-quick clean

demo: .venv/.run
	$(BIN)/soilct phantom demo/scan.ome.zarr --voxel-size 32um --overwrite
	$(BIN)/soilct run demo/scan.ome.zarr demo/run --overwrite
	@echo "Open demo/run/report.html"

test: lint pytest

# Workers share the cores, so the idle threads of torch and BLAS must not spin.
pytest: .venv/.test
	OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --quiet -n auto --maxprocesses 8 --dist worksteal

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Uses PYTHON as it is if that has the dependencies, as on a cluster with no network. Otherwise sets up .venv.
gpu-check: export PYTHONPATH := $(CURDIR)/engine:$(CURDIR)/kernels:$(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
gpu-check:
	@python=$(PYTHON); \
	$$python -c "import importlib.util as u; exit(not all(map(u.find_spec, ['cupy', 'torch', 'numba', 'pytest'])))" \
	  || { $(MAKE) .venv/.test && python=$(BIN)/python; } && \
	$$python -m tests.gpu.check $(BENCH)

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(BENCH)

bench-quick: .venv/.bench
	$(BIN)/python -m benchmarks --quick $(BENCH)

clean:
	rm -rf .venv build demo dist

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/pip
	$(call install,cluster)
	touch $@

.venv/.test: pyproject.toml | $(BIN)/pip
	$(call install,test $(NVRTC))
	touch $@

# These two peers pin old versions of what is already there.
.venv/.bench: pyproject.toml | $(BIN)/pip
	$(call install,bench $(NVRTC))
	$(INSTALL) --quiet --no-deps pysdkit==0.5.0 pfcm-ekm
	touch $@
