# What cpu.mk and cuda.mk share. Each source becomes an object under OUT, and after an edit only the
# objects that it touches are built again. A change of flags is not noticed, so give it another OUT.
OUT := .
objects = $(1:%=$(OUT)/%.o)
COMMON = -MMD -MP -MF $@.d -Icsrc -Icsrc/include -c $< -o $@
MAKEFILES_READ := $(MAKEFILE_LIST)

$(OUT)/%.c.o: %.c $(MAKEFILES_READ)
	@mkdir -p $(@D)
	$(COMPILE_C)

$(OUT)/%.o: % $(MAKEFILES_READ)
	@mkdir -p $(@D)
	$(COMPILE_CUDA)

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
-include $(wildcard $(SOURCES:%=$(OUT)/%.o.d))
