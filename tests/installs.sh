#!/bin/sh
# Installs vsum as its users do, in clean environments outside the checkout. It downloads two
# versions of torch, and tries what is committed. Usage: installs.sh PYTHON (one that has `build`)
set -eu
python=$(command -v "$1")
case $python in /*) ;; *) python=$PWD/$python ;; esac
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export TORCH_EXTENSIONS_DIR="$work/cache"
pip() { env/bin/python -m pip "$@"; }
torch_version() { env/bin/python -c 'import torch; print(torch.__version__)' 2>/dev/null; }
ask() { env/bin/python -c "import vsum; print(vsum.$1)"; }
printf '#include <stdio.h>\n#include <vsum.h>\nint main(void) { puts(vsum_version()); }\n' >version.c

# try WHAT COMPILES: does the first import compile (1 or 0)?
try() {
  env/bin/python -c "
import torch, vsum
x = torch.tensor([2.0**60, 1, -2.0**60], requires_grad=True)
assert torch.ops.vsum.sum(x.detach(), torch.empty(1)) == 1
assert torch.autograd.grad(3 * vsum.sum(x), x)[0].tolist() == [3, 3, 3]
vsum.use_exact_reductions()
assert x.sum() == 1
from vsum._kernel_cache import common_kernels, compile_kernels
compile_kernels(90, common_kernels(90)[:1])" 2>log || { cat log; exit 1; }
  test "$(grep -c 'compiling the binding' log)" = "$2"
  env/bin/python -m vsum.submission --check -o "$root/submission.py"
  include=$(ask 'get_include()') library=$(ask 'get_library_dir()')
  cc version.c -I"$include" -L"$library" -lvsum -Wl,-rpath,"$library" -o version
  test "$(./version)" = "$(pip show vsum | sed -n 's/^Version: //p')"
  echo "passed: $1, torch $(torch_version)"
}

git clone --quiet "$root" source
"$python" -m build --outdir dist source >log 2>&1 || { cat log; exit 1; } # the wheel is made of the sdist
"$python" -m venv env
pip install --quiet torch==2.11.0 numpy
before=$(torch_version)

pip install --quiet dist/*.whl
try "the wheel" 1
pip uninstall --quiet --yes vsum

pip install --quiet "git+file://$root"
try "the git URL, which finds the cached binding" 0
pip uninstall --quiet --yes vsum

pip install --quiet --editable ./source
try "an editable checkout" 0
pip uninstall --quiet --yes vsum

pip install --quiet --upgrade scikit-build-core
rm -r cache
pip install --quiet --no-build-isolation ./source
try "a checkout, with torch in sight of the build" 0
test "$(torch_version)" = "$before"

pip install --quiet --upgrade torch
test "$(torch_version)" != "$before"
try "the same install, after upgrading torch" 1

pip install --quiet --force-reinstall --no-deps dist/*.whl
try "the wheel" 0

pip install --quiet --force-reinstall --no-deps --no-cache-dir dist/*.tar.gz
try "the sdist" 0
