# Builds test_cpu.c with the CPU engines inside it, from the top folder:
#   make -f tests/c/cpu.mk OUT=folder [CC=compiler] [FLAGS=...] [COVERAGE=...] [folder/target]
CC := gcc
FLAGS := -O2
COVERAGE :=
ENGINES := $(shell find csrc/cpu csrc/core csrc/api -name '*.c')
SUITE := $(filter-out %/fuzz.c %/test_cuda.c tests/c/cuda_%,$(wildcard tests/c/*.c))
SOURCES := $(ENGINES) $(SUITE) tests/c/fuzz.c
COMPILE_C = $(CC) -std=c11 -g1 -ffp-contract=off $(FLAGS) $(if $(filter $<,$(SUITE)),,$(COVERAGE)) $(COMMON)

include tests/c/rules.mk
.DEFAULT_GOAL := $(OUT)/program

$(OUT)/program: $(call objects,$(ENGINES) $(SUITE))
	$(CC) $(FLAGS) $^ -lm -pthread -o $@

# The suite alone, for linking to a library.
$(OUT)/suite.o: $(call objects,$(SUITE))
	$(CC) -r $^ -o $@

# Needs clang, and COVERAGE=-fsanitize=fuzzer-no-link, which is kept out of the suite for its speed.
$(OUT)/fuzzer: $(call objects,$(ENGINES) tests/c/fuzz.c)
	$(CC) $(FLAGS) -fsanitize=fuzzer $^ -lm -o $@

# Needs -fPIC in FLAGS.
$(OUT)/libvsum.so.1: $(call objects,$(ENGINES))
	$(CC) $(FLAGS) -shared -Wl,-soname,$(@F) $^ -lm -o $@
