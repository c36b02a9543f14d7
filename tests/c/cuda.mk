# Builds test_cuda.c with the CUDA engines inside it, from the top folder:
#   make -f tests/c/cuda.mk OUT=folder [FLAGS=...] [folder/target]
# The program takes the machine's card, unless folder/emulated is on LD_LIBRARY_PATH.
FLAGS :=
SUITE := $(filter-out %/fuzz.c %/fuzz_draws.c %/test_cpu.c %/test_plans.c tests/c/cpu_%,$(wildcard tests/c/*.c))
# With _FORTIFY_SOURCE, which Ubuntu sets, _longjmp refuses to change to another fiber's stack.
HOST = -O1 -U_FORTIFY_SOURCE -ffp-contract=off -fno-strict-aliasing -fPIC $(FLAGS)
COMPILE_C = gcc -std=c11 $(HOST) $(COMMON)

include tests/c/rules.mk
.DEFAULT_GOAL := $(OUT)/program

$(OUT)/program: $(call objects,$(CORE) $(CUDA) $(SUITE))
	gcc $(FLAGS) $^ -lm -ldl -pthread -o $@

$(OUT)/plans: $(call objects,$(CORE) $(filter csrc/cuda/plan/%,$(CUDA)) tests/c/test_plans.c tests/c/seams.c)
	gcc $(FLAGS) $^ -lm -ldl -pthread -o $@

# The suite alone, for linking to a library.
$(OUT)/suite.o: $(call objects,$(SUITE))
	gcc -r $^ -o $@

EMULATED := $(OUT)/emulated
KERNEL = g++ -std=c++17 $(HOST) -fvisibility=hidden -Itests/emulation -Icsrc -Icsrc/include
COMPILE_KERNEL = $(KERNEL) -include $(EMULATED)/device.cuh -shared -s -x c++ -
COMPILE_KERNEL += -x none $(EMULATED)/libcuda.so.1 -o
.PHONY: $(EMULATED)
$(EMULATED): $(EMULATED)/libcuda.so.1 $(EMULATED)/libnvrtc.so.13

$(EMULATED)/libcuda.so.1: $(call objects,tests/emulation/driver.c tests/emulation/threads.c)
	@mkdir -p $(@D)
	gcc $(FLAGS) -shared -Wl,-soname,$(@F) $^ -ldl -pthread -o $@

# The standard headers take longer to read than most kernels do, so they are read once.
$(EMULATED)/libnvrtc.so.13: $(shell find tests/emulation -type f) $(MAKEFILES_READ)
	@mkdir -p $(@D)
	rm -rf $(OUT)/vsum/kernels
	$(KERNEL) -x c++-header tests/emulation/device.cuh -o $(@D)/device.cuh.gch
	gcc -O1 -shared -fPIC -Wl,-soname,$(@F) -DCOMPILE='"$(COMPILE_KERNEL)"' tests/emulation/nvrtc.c -o $@
