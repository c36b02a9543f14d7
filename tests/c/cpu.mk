# Builds test_cpu.c with the CPU engines inside it, from the top folder:
#   make -f tests/c/cpu.mk OUT=folder [CC=compiler] [FLAGS=...] [COVERAGE=...] [folder/target]
CC := gcc
FLAGS := -O2
COVERAGE :=
SUITE := $(filter-out %/fuzz.c %/fuzz_draws.c %/test_cuda.c %/test_plans.c tests/c/cuda_%,$(wildcard tests/c/*.c))
COMPILE_C = $(CC) -std=c11 -g1 -ffp-contract=off $(FLAGS) $(if $(filter $<,$(SUITE)),,$(COVERAGE)) $(COMMON)

include tests/c/rules.mk
.DEFAULT_GOAL := $(OUT)/program

$(OUT)/program: $(call objects,$(CORE) $(CPU) $(SUITE))
	$(CC) $(FLAGS) $^ -lm -ldl -pthread -o $@

# The suite alone, for linking to a library.
$(OUT)/suite.o: $(call objects,$(SUITE))
	$(CC) -r $^ -o $@

# These need clang, and COVERAGE=-fsanitize=fuzzer-no-link, which is kept out of the suite for its speed.
$(OUT)/fuzzer: $(call objects,$(CORE) $(CPU) tests/c/fuzz.c)
	$(CC) $(FLAGS) -fsanitize=fuzzer $^ -lm -ldl -pthread -o $@

$(OUT)/draws-fuzzer: $(call objects,$(CORE) $(CPU) $(filter-out %/test_cpu.c,$(SUITE)) tests/c/fuzz_draws.c)
	$(CC) $(FLAGS) -fsanitize=fuzzer $^ -lm -ldl -pthread -o $@

# Needs -fPIC in FLAGS.
$(OUT)/libvsum.so.1: $(call objects,$(CORE) $(CPU) $(CUDA))
	$(CC) $(FLAGS) -shared -Wl,-soname,$(@F) $^ -lm -ldl -pthread -o $@
