# Builds libvsum with CMake:  make -C csrc [OUT=dir]
OUT := ../build/lib
WERROR := 1
CMAKE := cmake

TREE := $(OUT)/libvsum.build
# CMake reads these from the environment only once, so a change starts its tree afresh.
SETTINGS = echo "$(CURDIR) $$CC $$CFLAGS $$LDFLAGS"

.PHONY: library

# Setting MAKEFLAGS keeps this make's options and variables from the makefiles that CMake writes.
library:
	@command -v "$(CMAKE)" >/dev/null || { echo "vsum: the build needs CMake; run: pip install cmake" >&2; exit 1; }
	@$(SETTINGS) | cmp -s - "$(TREE)/settings" || rm -rf "$(TREE)"
	@mkdir -p "$(TREE)" && $(SETTINGS) > "$(TREE)/settings"
	@MAKEFLAGS= "$(CMAKE)" -S .. -B "$(TREE)" --log-level=NOTICE -DVSUM_WERROR=$(WERROR) \
	  -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$$(cd "$(OUT)" && pwd)"
	@MAKEFLAGS=--no-print-directory "$(CMAKE)" --build "$(TREE)" --parallel $$(nproc)
