#!/bin/sh
# Writes the C file that holds the kernels' source. Usage: embed.sh CSRC OUTPUT
set -eu
export LC_ALL=C
(
  cd "$1"
  echo 'extern const unsigned char vsum_sources[];'
  echo 'const unsigned char vsum_sources[] = {'
  {
    cd include
    for file in *.h; do printf '%s\0' "$file" && cat "$file" && printf '\0'; done
    cd ..
    for file in core/*.h cuda/params/*.h cuda/kernels/*.cuh cuda/kernels/*/*.cuh; do
      printf '%s\0' "$file" && cat "$file" && printf '\0'
    done
  } | od -An -v -tu1 | sed 's/[0-9] /&,/g; s/$/,/'
  echo '0};'
) >"$2.partial"
mv "$2.partial" "$2"
