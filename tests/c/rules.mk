# What cpu.mk and cuda.mk share. Each source becomes an object under OUT, and after an edit only the
# objects that it touches are built again. A change of flags is not noticed, so give it another OUT.
OUT := .
objects = $(1:%=$(OUT)/%.o)
COMMON = -MMD -MP -MF $@.d -Icsrc -Icsrc/include -c $< -o $@
MAKEFILES_READ := $(MAKEFILE_LIST)

CORE := $(wildcard csrc/core/*.c) $(wildcard csrc/api/checks*.c) csrc/api/status.c
CORE += csrc/cuda/runtime/driver.c
CPU := $(shell find csrc/cpu -name '*.c') $(filter-out $(CORE) csrc/api/cuda%,$(wildcard csrc/api/*.c))
CUDA := $(filter-out $(CORE),$(shell find csrc/cuda -name '*.c')) $(wildcard csrc/api/cuda*.c)
CUDA += $(OUT)/sources.c

$(OUT)/%.c.o: %.c $(MAKEFILES_READ)
	@mkdir -p $(@D)
	$(COMPILE_C)

$(OUT)/sources.c: $(shell find csrc/include csrc/core csrc/cuda/params csrc/cuda/kernels -name '*h')
	@mkdir -p $(@D)
	rm -rf $(OUT)/vsum/kernels
	sh csrc/cuda/runtime/embed.sh csrc $@

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
-include $(shell find $(OUT) -name '*.o.d' 2>/dev/null)
