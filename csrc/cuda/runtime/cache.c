/* Each kernel has a file, named by the digest of its recipe. The file holds the recipe, the code
 * and then the digest of both, so one that is damaged, half written or misplaced counts as missing.
 *
 * Whoever compiles a kernel holds a lock on its file, so that other threads and ranks wait and then
 * read it. The system drops the lock if its holder dies. Where the file cannot be locked or
 * written, each process compiles for itself. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for flock */
#include "cuda/runtime/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuda/runtime/digest.h"

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

/* Beside the binding's cache, which python/vsum/_loader.py finds in the same way. */
static void find_folder(char folder[PATH_MAX]) {
  const char *root = variable("TORCH_EXTENSIONS_DIR"), *below = "";
  if (!root) root = variable("XDG_CACHE_HOME");
  if (!root) {
    root = variable("HOME");
    below = "/.cache";
  }
  char buffer[4096];
  struct passwd entry, *user = NULL;
  if (!root) getpwuid_r(getuid(), &entry, buffer, sizeof buffer, &user);
  snprintf(folder, PATH_MAX, "%s%s/vsum/kernels", root ? root : user ? user->pw_dir : "", below);
}

static void make_folders_for(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0777); /* if this fails, so does opening the file */
    *slash = '/';
  }
}

static bool read_entry(const char *path, const char *recipe, vsum_code *code) {
  const size_t start = strlen(recipe) + 1;
  FILE *file = fopen(path, "rbe");
  if (!file) return false;
  struct stat facts;
  const size_t size = fstat(fileno(file), &facts) ? 0 : (size_t)facts.st_size;
  char *bytes = size > start + kDigestText ? malloc(size) : NULL;
  bool whole = bytes && fread(bytes, 1, size, file) == size;
  fclose(file);
  if (whole) {
    char digest[kDigestText];
    digest_of(bytes, size - kDigestText, digest);
    whole =
        !memcmp(bytes, recipe, start) && !memcmp(bytes + size - kDigestText, digest, kDigestText);
  }
  if (!whole) {
    free(bytes);
    return false;
  }
  *code = (vsum_code){bytes, size - start - kDigestText};
  memmove(bytes, bytes + start, code->size);
  return true;
}

/* Returns 0, or an errno. */
static int write_entry(int file, const char *recipe, vsum_code code) {
  const size_t start = strlen(recipe) + 1, size = start + code.size + kDigestText;
  char *bytes = malloc(size);
  if (!bytes) return ENOMEM;
  memcpy(bytes, recipe, start);
  memcpy(bytes + start, code.bytes, code.size);
  digest_of(bytes, size - kDigestText, bytes + size - kDigestText);
  int error = ftruncate(file, 0) ? errno : 0;
  for (size_t done = 0; done < size && !error;) {
    const ssize_t written = write(file, bytes + done, size - done);
    if (written >= 0) done += (size_t)written;
    if (written < 0 && errno != EINTR) error = errno;
  }
  free(bytes);
  return error;
}

vsum_status vsum_find_code(const char *kernel, int capability, bool quietly, vsum_code *code,
                           bool *kept) {
  static atomic_flag said_compiling = ATOMIC_FLAG_INIT, said_not_kept = ATOMIC_FLAG_INIT;
  char recipe[kMostRecipeText], digest[kDigestText];
  char folder[PATH_MAX], path[PATH_MAX + kDigestText];
  vsum_status status = vsum_describe_recipe(kernel, capability, recipe);
  if (status) return status;
  digest_of(recipe, strlen(recipe), digest);
  find_folder(folder);
  snprintf(path, sizeof path, "%s/%s", folder, digest);
  *kept = true;
  if (read_entry(path, recipe, code)) return VSUM_OK;

  if (!quietly && !atomic_flag_test_and_set(&said_compiling)) {
    fprintf(stderr, "vsum: compiling GPU kernels as they are first used, into %s\n", folder);
  }
  make_folders_for(path);
  const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  int error = file < 0 ? errno : 0;
  while (file >= 0 && flock(file, LOCK_EX) && errno == EINTR) continue;
  if (!read_entry(path, recipe, code)) {
    status = vsum_compile(kernel, capability, code);
    if (!status && !error) error = write_entry(file, recipe, *code);
    *kept = !status && !error;
  }
  if (file >= 0) {
    flock(file, LOCK_UN); /* or a child that was forked meanwhile would go on holding it */
    close(file);
  }
  if (!status && !*kept && !quietly && !atomic_flag_test_and_set(&said_not_kept)) {
    fprintf(stderr,
            "vsum: cannot keep kernels in %s (%s), so each process compiles them again; set "
            "TORCH_EXTENSIONS_DIR to a folder that you can write\n",
            folder, strerror(error));
  }
  return status;
}
