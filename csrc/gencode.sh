#!/bin/sh
# Prints nvcc's -gencode flags for TORCH_CUDA_ARCH_LIST, in PyTorch's syntax. If that is unset:
# every supported architecture that this nvcc knows, and PTX for the cards after them.
# Usage: gencode.sh NVCC
set -eu
known=" $("$1" --list-gpu-arch | sed 's/compute_//' | tr '\n' ' ')"
knows() { case $known in *" ${1%[af]} "*) ;; *) return 1 ;; esac; }

wanted=$(echo "${TORCH_CUDA_ARCH_LIST:-}" | tr ';,' '  ' | sed '
  s/\.//g; s/Turing/75+PTX/g; s/Ampere+Tegra/87/g; s/Ampere/80 86+PTX/g; s/Ada/89+PTX/g
  s/Hopper/90+PTX/g; s/Blackwell+Tegra/110/g; s/Blackwell/100 120+PTX/g; s/^ *$//')
if [ -z "$wanted" ]; then
  for arch in 75 80 86 89 90 100 120; do
    if knows $arch; then wanted="$wanted $arch"; fi
  done
  wanted="$wanted+PTX"
fi

flags=
for entry in $wanted; do
  arch=${entry%+PTX}
  if ! knows "$arch" || [ "${arch%[af]}" -lt 75 ]; then
    echo "vsum: skipping $entry of TORCH_CUDA_ARCH_LIST: not 7.5 or later, or unknown to $1" >&2
    continue
  fi
  flags="$flags -gencode=arch=compute_$arch,code=sm_$arch"
  [ "$arch" = "$entry" ] || flags="$flags -gencode=arch=compute_$arch,code=compute_$arch"
done
if [ -z "$flags" ]; then
  echo "vsum: TORCH_CUDA_ARCH_LIST names no usable architecture; unset it, or try '8.0;9.0+PTX'" >&2
  exit 1
fi
echo "${flags# }"
