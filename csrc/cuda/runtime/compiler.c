#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for dladdr */
#include "cuda/runtime/compiler.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cuda/runtime/digest.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/library.h"

/* From embed.sh: each file's name and its text, with a zero after each, and one more at the end. */
extern const unsigned char vsum_sources[];

enum { kMostHeaders = 256, kMostCapabilities = 64, kLeastCapability = 75 };

/* Without -fmad=false, it would fuse operations that the bounds' proofs, and the host, keep apart.
 */
static const char *const options[] = {"-std=c++17", "-fmad=false", "-ftz=false", "-default-device",
                                      "-device-int128"};
enum { kOptions = sizeof options / sizeof *options };

/* kernels/prelude.cuh stands in for these. */
static const char *const standard_headers[] = {"assert.h", "math.h",   "stdbool.h",  "stddef.h",
                                               "stdint.h", "string.h", "type_traits"};

/* Each function returns an nvrtcResult. */
static struct {
  int (*nvrtcVersion)(int *major, int *minor);
  int (*nvrtcGetNumSupportedArchs)(int *count);
  int (*nvrtcGetSupportedArchs)(int *capabilities);
  int (*nvrtcCreateProgram)(void **program, const char *source, const char *name, int headers,
                            const char *const *texts, const char *const *names);
  int (*nvrtcDestroyProgram)(void **program);
  int (*nvrtcAddNameExpression)(void *program, const char *expression);
  int (*nvrtcCompileProgram)(void *program, int count, const char *const *options);
  int (*nvrtcGetLoweredName)(void *program, const char *expression, const char **symbol);
  int (*nvrtcGetProgramLogSize)(void *program, size_t *size);
  int (*nvrtcGetProgramLog)(void *program, char *log);
  int (*nvrtcGetCUBINSize)(void *program, size_t *size);
  int (*nvrtcGetCUBIN)(void *program, char *code);
  int (*nvrtcGetPTXSize)(void *program, size_t *size);
  int (*nvrtcGetPTX)(void *program, char *code);
} nvrtc;

/* start() sets these, once. */
static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool started;
static int major, minor, capabilities[kMostCapabilities], capability_count;
static long long library_size; /* which tells the patches of one version apart */
static const char *header_names[kMostHeaders], *header_texts[kMostHeaders];
static int header_count;
static char source_digest[kDigestText];

/* The newest version that vsum knows, in a folder, or else wherever the loader finds it. */
static void *open_in(const char *folder, const char *below, int flags) {
  void *library = NULL;
  for (int version = 13; version >= 12 && !library; --version) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%slibnvrtc.so.%d", folder, below, version);
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user may name the toolkit */
    library = dlopen(path, RTLD_NOW | flags);
  }
  return library;
}

/* One that the process has loaded, as torch does with its own, or else a toolkit's. */
static void *open_nvrtc(void) {
  const char *home = getenv("CUDA_HOME");
  void *library = open_in("", "", RTLD_NOLOAD);
  if (!library) library = open_in("", "", 0);
  if (!library && home && *home) library = open_in(home, "/lib64/", 0);
  return library ? library : open_in("/usr/local/cuda", "/lib64/", 0);
}

static bool find_functions(void *library) {
#define FIND(name) FIND_FUNCTION(library, nvrtc, name)
  return FIND(nvrtcVersion) && FIND(nvrtcGetNumSupportedArchs) && FIND(nvrtcGetSupportedArchs) &&
         FIND(nvrtcCreateProgram) && FIND(nvrtcDestroyProgram) && FIND(nvrtcAddNameExpression) &&
         FIND(nvrtcCompileProgram) && FIND(nvrtcGetLoweredName) && FIND(nvrtcGetProgramLogSize) &&
         FIND(nvrtcGetProgramLog) && FIND(nvrtcGetCUBINSize) && FIND(nvrtcGetCUBIN) &&
         FIND(nvrtcGetPTXSize) && FIND(nvrtcGetPTX);
}

/* NVRTC opens its second library by name alone, which fails unless the loader searches its folder
 * or has that library already. */
static void open_builtins(const char *beside) {
  const char *slash = strrchr(beside, '/');
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*slibnvrtc-builtins.so.%d.%d",
           slash ? (int)(slash + 1 - beside) : 0, beside, major, minor);
  dlopen(path, RTLD_NOW);
}

static void add_header(const char *name, const char *text) {
  if (header_count == kMostHeaders) abort(); /* any test of a kernel would show this */
  header_names[header_count] = name;
  header_texts[header_count++] = text;
}

static void list_headers(void) {
  for (size_t i = 0; i < sizeof standard_headers / sizeof *standard_headers; ++i)
    add_header(standard_headers[i], "");
  const char *const sources = (const char *)vsum_sources, *name = sources;
  while (*name) {
    const char *text = name + strlen(name) + 1;
    add_header(name, text);
    name = text + strlen(text) + 1;
  }
  digest_of(sources, (size_t)(name - sources), source_digest);
}

static void start(void) {
  void *library = open_nvrtc();
  Dl_info found;
  struct stat file;
  if (!library || !find_functions(library) || nvrtc.nvrtcVersion(&major, &minor) ||
      nvrtc.nvrtcGetNumSupportedArchs(&capability_count) || capability_count > kMostCapabilities ||
      nvrtc.nvrtcGetSupportedArchs(capabilities) ||
      !dladdr(dlsym(library, "nvrtcVersion"), &found)) {
    return;
  }
  library_size = stat(found.dli_fname, &file) ? 0 : file.st_size;
  open_builtins(found.dli_fname);
  list_headers();
  started = true;
}

typedef struct target {
  bool is_ptx;
  char option[32];
} target;

static vsum_status find_target(int capability, target *found) {
  pthread_once(&once, start);
  if (!started) return VSUM_ERROR_NO_NVRTC;
  int latest = 0;
  for (int i = 0; i < capability_count; ++i) {
    if (capabilities[i] <= capability && capabilities[i] > latest) latest = capabilities[i];
  }
  found->is_ptx = latest != capability;
  snprintf(found->option, sizeof found->option, "-arch=%s_%d", found->is_ptx ? "compute" : "sm",
           latest);
  return latest < kLeastCapability ? vsum_status_of(kCudaNoBinaryForGpu) : VSUM_OK;
}

vsum_status vsum_describe_recipe(const char *kernel, int capability, char text[kMostRecipeText]) {
  target card;
  const vsum_status status = find_target(capability, &card);
  if (status) return status;
  int used = snprintf(text, kMostRecipeText, "%.256s\nsource %s, NVRTC %d.%d of %lld bytes\n%s",
                      kernel, source_digest, major, minor, library_size, card.option);
  for (int i = 0; i < kOptions; ++i)
    used += snprintf(text + used, (size_t)(kMostRecipeText - used), " %s", options[i]);
  return VSUM_OK;
}

static void print_log(void *program, const char *kernel) {
  size_t size = 0;
  char *log = nvrtc.nvrtcGetProgramLogSize(program, &size) ? NULL : calloc(size + 1, 1);
  if (log) nvrtc.nvrtcGetProgramLog(program, log);
  fprintf(stderr, "vsum: NVRTC %d.%d did not compile %s\n%s\n", major, minor, kernel,
          log ? log : "");
  free(log);
}

static vsum_status take_code(void *program, const char *name, bool is_ptx, vsum_code *code) {
  const char *symbol = NULL;
  size_t size = 0;
  if (nvrtc.nvrtcGetLoweredName(program, name, &symbol) ||
      (is_ptx ? nvrtc.nvrtcGetPTXSize : nvrtc.nvrtcGetCUBINSize)(program, &size)) {
    return VSUM_ERROR_COMPILE;
  }
  const size_t start = strlen(symbol) + 1;
  *code = (vsum_code){malloc(start + size), start + size};
  if (!code->bytes) return VSUM_ERROR_MEMORY;
  memcpy(code->bytes, symbol, start);
  if (!(is_ptx ? nvrtc.nvrtcGetPTX : nvrtc.nvrtcGetCUBIN)(program, code->bytes + start))
    return VSUM_OK;
  free(code->bytes);
  return VSUM_ERROR_COMPILE;
}

vsum_status vsum_compile(const char *kernel, int capability, vsum_code *code) {
  target card;
  vsum_status status = find_target(capability, &card);
  if (status) return status;
  const char *const name = kernel + strcspn(kernel, " ");
  char source[kMostRecipeText];
  snprintf(source, sizeof source,
           "#include \"cuda/kernels/prelude.cuh\"\n#include \"%.*s\"\nusing namespace vsum;\n",
           (int)(name - kernel), kernel);
  const char *all_options[kOptions + 1] = {card.option};
  memcpy((void *)(all_options + 1), (const void *)options, sizeof options);

  void *program = NULL;
  if (nvrtc.nvrtcCreateProgram(&program, source, "vsum.cu", header_count, header_texts,
                               header_names)) {
    return VSUM_ERROR_COMPILE;
  }
  status = nvrtc.nvrtcAddNameExpression(program, name) ||
                   nvrtc.nvrtcCompileProgram(program, kOptions + 1, all_options)
               ? VSUM_ERROR_COMPILE
               : take_code(program, name, card.is_ptx, code);
  if (status == VSUM_ERROR_COMPILE) print_log(program, kernel);
  nvrtc.nvrtcDestroyProgram(&program);
  return status;
}
