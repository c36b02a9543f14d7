# Builds test_cuda.c with the CUDA engines inside it, from the top folder:
#   make -f tests/c/cuda.mk OUT=folder [NVCC=path ARCH=90] [FLAGS=...]
# Without NVCC, tests/emulation stands in for the card.
NVCC :=
FLAGS :=
SOURCES := $(wildcard csrc/cuda/*/*.cu csrc/cuda/*.cu csrc/api/*.cu csrc/core/*.c)
SOURCES += csrc/api/checks.c csrc/api/status.c csrc/cuda/error_text.c
SOURCES += $(filter-out %/fuzz.c %/test_cpu.c tests/c/cpu_%,$(wildcard tests/c/*.c))
HOST = -O1 -ffp-contract=off -fno-strict-aliasing $(FLAGS) $(COMMON)

ifdef NVCC
COMPILE_C = $(NVCC) -O2 $(COMMON)
COMPILE_CUDA = $(NVCC) -std=c++17 -arch=compute_$(ARCH) -code=sm_$(ARCH) $(FLAGS) $(COMMON)
LINK = $(NVCC) -arch=sm_$(ARCH)
else
SOURCES += tests/emulation/threads.cpp
COMPILE_C = gcc -Itests/emulation $(HOST)
COMPILE_CUDA = g++ -std=c++17 -Itests/emulation -include cuda_runtime.h -x c++ $(HOST)
LINK = g++ $(FLAGS)
endif

include tests/c/rules.mk
.DEFAULT_GOAL := $(OUT)/program

$(OUT)/program: $(call objects,$(SOURCES))
	$(LINK) $^ -o $@

# The suite alone, for linking to a library.
$(OUT)/suite.o: $(call objects,$(filter tests/c/%,$(SOURCES)))
	gcc -r $^ -o $@
