# Every target sets itself up in .venv. To use an existing Python that has torch instead, offline:
#   make test PYTHON=python3
VENV := .venv
PYTHON ?= $(VENV)/bin/python
SETUP := $(if $(filter $(VENV)/%,$(PYTHON)),$(VENV)/installed)
# cpp_extension looks for ninja on PATH, and this Python's environment may not be activated.
SCRIPTS = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("scripts"))')
RUN = PATH="$$PATH:$(SCRIPTS)" PYTHONPATH="$(CURDIR)/python$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON)
LIB := python/vsum/_lib
# This Python's CMake comes first, because the system's may be too old.
CMAKE = $(or $(shell PATH="$(SCRIPTS):$$PATH"; command -v cmake),cmake)
# Only the submission, the sweep and their checks need it.
NVCC ?= $(or $(shell PATH="$$CUDA_HOME/bin:$$PATH:/usr/local/cuda/bin"; command -v nvcc),nvcc)
ARGS :=
# Only .venv is sure to have pytest-xdist, and the tests of streams need a GPU to themselves.
WORKERS := $(if $(SETUP),$(if $(wildcard /dev/nvidiactl /dev/dxg),,-n 2))

.PHONY: all demo test slow packaging lint submission race family models count sweep stress mutants fuzz installs clean

all: $(SETUP)
	@echo "vsum: [1/2] the C library"
	$(MAKE) --no-print-directory -C csrc CMAKE="$(CMAKE)"
	@mkdir -p $(LIB)
	@cmp -s build/lib/libvsum.so.1 $(LIB)/libvsum.so.1 || install build/lib/libvsum.so.1 $(LIB)
	@ln -sf libvsum.so.1 $(LIB)/libvsum.so
	@echo "vsum: [2/2] the binding to torch; a minute or two the first time"
	$(PYTHON) python/vsum/_binding.py csrc $(LIB)/libvsum.so.1 $(LIB)

$(VENV)/installed: pyproject.toml
	@echo "vsum: installing torch and the tools into $(VENV); a few GB, once"
	python3 -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --upgrade 'pip>=25.1'
	$(VENV)/bin/python -m pip install --group dev
	touch $@

demo: all
	$(RUN) -m vsum

test: all
	$(RUN) -m pytest $(WORKERS) -m "not slow and not packaging" $(ARGS)

slow: all
	$(RUN) -m pytest $(WORKERS) -m slow $(ARGS)

packaging: all
	$(RUN) -m pytest $(WORKERS) -m packaging $(ARGS)

lint: all
	sh .ci/lint $(PYTHON) "$(NVCC)"

submission: all
	$(RUN) -m vsum.submission $(ARGS)

race: all
	$(RUN) -m bench $(ARGS)

family: all
	$(RUN) -m bench.family $(ARGS)

models: all
	$(RUN) -m bench.models $(ARGS)

count: all
	$(RUN) -m bench.count $(ARGS)

sweep:
	@mkdir -p build
	"$(NVCC)" -std=c++17 -O3 -arch=native -Icsrc bench/sweep.cu -o build/sweep
	build/sweep

stress: all
	$(RUN) -m pytest --stress -m stress tests/concurrency $(ARGS)

mutants: all
	$(RUN) -m pytest --stress tests/mutants/test_mutants.py $(ARGS)

fuzz: all
	$(RUN) -m pytest --stress --capture=no tests/native/test_fuzz.py $(ARGS)

installs: $(SETUP)
	sh tests/installs.sh $(PYTHON)

clean:
	rm -rf build dist $(LIB)
