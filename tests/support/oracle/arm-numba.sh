#!/usr/bin/env bash
# Creates DIRECTORY/python: an arm64 Python 3.14 under qemu, with Numba, for
# testing the compiled kernels on Arm. Debian has no such Python, so it comes from conda-forge.
# Usage: arm-numba.sh [DIRECTORY]   (default ~/.cache/arm-numba)
# It needs qemu-user's qemu-aarch64, micromamba, and a Python with pip: $PYTHON, by default python3.
set -euo pipefail
if ! command -v micromamba >/dev/null; then
  echo "micromamba is not installed, so the kernels are not tested on Arm"
  exit
fi
dir=${1:-$HOME/.cache/arm-numba}
mkdir -p "$dir"
cd "$dir"
dir=$PWD

rm -rf root site python
micromamba create -qy -p "$dir/root" --override-channels -c conda-forge --platform linux-aarch64 \
  python=3.14 sysroot_linux-aarch64 libstdcxx
"${PYTHON:-python3}" -m pip install -q --target site --only-binary :all: --no-warn-conflicts \
  --python-version 3.14 --platform=manylinux_2_{17..28}_aarch64 \
  numba lazy-loader ml-dtypes platformdirs pytest

cat >python <<LAUNCHER
#!/bin/sh
PYTHONPATH="$dir/site:\$PYTHONPATH" exec qemu-aarch64 -cpu "\${ARM_CPU:-cortex-a76}" \\
  -L "$dir/root/aarch64-conda-linux-gnu/sysroot" -E LD_LIBRARY_PATH="$dir/root/lib" \\
  "$dir/root/bin/python3.14" "\$@"
LAUNCHER
chmod +x python
./python -c 'import numba'
echo "built $dir/python"
