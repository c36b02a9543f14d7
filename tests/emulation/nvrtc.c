/* A libnvrtc.so.13 that compiles a kernel for the host, for driver.c to load.
 *
 * The makefile defines COMPILE, a command that reads C++ and is followed by its output's name. It
 * finds the headers in the tree, which must be the current folder. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for popen */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

typedef struct program {
  const char *source, *kernel;
  char output[64];
} program;

int nvrtcVersion(int *major, int *minor) {
  *major = 13;
  *minor = 0;
  return 0;
}

int nvrtcGetNumSupportedArchs(int *count) {
  *count = 1;
  return 0;
}

int nvrtcGetSupportedArchs(int *capabilities) {
  *capabilities = 90;
  return 0;
}

int nvrtcCreateProgram(program **made, const char *source, const char *name, int headers,
                       const char *const *texts, const char *const *names) {
  *made = malloc(sizeof **made);
  if (!*made) return 1;
  **made = (program){.source = source, .output = "/tmp/vsum-kernel-XXXXXX"};
  return close(mkstemp((*made)->output));
}

int nvrtcDestroyProgram(program **made) {
  unlink((*made)->output);
  free(*made);
  return 0;
}

int nvrtcAddNameExpression(program *made, const char *expression) {
  made->kernel = expression;
  return 0;
}

int nvrtcCompileProgram(program *made, int count, const char *const *options) {
  char command[sizeof COMPILE + sizeof made->output];
  snprintf(command, sizeof command, "%s %s", COMPILE, made->output);
  FILE *compiler = popen(command, "we"); /* NOLINT(bugprone-command-processor) */
  if (!compiler) return 1;
  fprintf(compiler, "%sEMULATE(%s)\n", made->source, made->kernel);
  return pclose(compiler);
}

int nvrtcGetLoweredName(program *made, const char *expression, const char **symbol) {
  *symbol = "emulated_kernel";
  return 0;
}

/* The code is the library's size, and then its bytes. */
int nvrtcGetCUBINSize(program *made, size_t *size) {
  FILE *library = fopen(made->output, "rbe");
  if (!library) return 1;
  *size = fseek(library, 0, SEEK_END) ? 0 : sizeof *size + (size_t)ftell(library);
  return fclose(library) || !*size;
}

int nvrtcGetCUBIN(program *made, char *code) {
  size_t size = 0;
  FILE *library = nvrtcGetCUBINSize(made, &size) ? NULL : fopen(made->output, "rbe");
  if (!library) return 1;
  size -= sizeof size;
  memcpy(code, &size, sizeof size);
  const size_t got = fread(code + sizeof size, 1, size, library);
  return fclose(library) || got != size;
}

/* There is no PTX, and the compiler has written its own log to stderr. */

int nvrtcGetPTXSize(program *made, size_t *size) {
  return 1;
}

int nvrtcGetPTX(program *made, char *code) {
  return 1;
}

int nvrtcGetProgramLogSize(program *made, size_t *size) {
  return 1;
}

int nvrtcGetProgramLog(program *made, char *log) {
  return 1;
}

/* NOLINTEND(misc-unused-parameters) */
