/* Fills a table of functions from a library that was opened at run time. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

/* Sets the function pointer at this address. Returns false if the library lacks the name. */
static inline bool find_function(void *library, const char *name, void *pointer) {
  void *function = dlsym(library, name);
  memcpy(pointer, (const void *)&function, sizeof function); /* ISO C has no cast for this */
  return function != NULL;
}

#define FIND_FUNCTION(library, table, name) find_function(library, #name, (void *)&(table).name)
