#!/usr/bin/env bash
# Builds the driver against Debian's arm64 build of Arm Compute Library 24.11 (Debian 13), to run under qemu.
# Usage: build.sh [DIR]   (default $ACL_ORACLE or ~/.cache/acl-oracle; the first run needs root for apt)
# DIR/source then holds ACL's source, for reading. Later runs compile only what changed.
set -euo pipefail
script_directory=$(cd "$(dirname "$0")" && pwd)
dir=${1:-${ACL_ORACLE:-$HOME/.cache/acl-oracle}}
mkdir -p "$dir"/{debs,root,obj}
cd "$dir"
dir=$PWD
source "$script_directory/debian13.sh"
exec 9>build.lock
flock 9

if ! command -v qemu-aarch64 >/dev/null || ! command -v aarch64-linux-gnu-g++ >/dev/null || [[ ! -e source ]]; then
  apt-get update -qq
  apt-get install -y -qq -oDPkg::Lock::Timeout=300 qemu-user g++-aarch64-linux-gnu dpkg-dev >/dev/null
fi
if [[ ! -e source ]]; then
  (cd debs && debian13 arm64 download libarm-compute43 libc6 libstdc++6 libgcc-s1 && debian13 arm64 source arm-compute-library)
  for deb in debs/*.deb; do dpkg -x "$deb" root; done
  ln -sfn usr/lib root/lib
  ln -sfn "$(echo "$dir"/debs/arm-compute-library-*/)" source
fi

# The reference asserts through ACL's test framework; assert() replaces it, so that it need not be built.
cxx=(aarch64-linux-gnu-g++ -std=c++17 -w -Isource -Isource/include -Isource/src -ffunction-sections
  -DARM_COMPUTE_TEST_FRAMEWORK_ASSERTS -DARM_COMPUTE_ASSERT=assert -include cassert)
objects=()

# compile UNIT FLAGS [HEADER]: rebuilds UNIT's object if it is older than UNIT or HEADER.
compile() {
  local object
  object=obj/$(basename "$1" .cpp).o
  if [[ ! ($object -nt $1 && $object -nt ${3:-$1}) ]]; then
    "${cxx[@]}" $2 -c "$1" -o "$object.new"
    mv "$object.new" "$object"
  fi
  objects+=("$object")
}

# Each reference header that the driver includes brings in its .cpp. These need -O2, as in ACL's own
# build, because only then does the compiler fuse float multiply-adds.
compile source/tests/validation/Helpers.cpp -O2
for header in $(grep -oh 'tests/validation/reference/\w*\.h' "$script_directory"/driver/* | sort -u); do
  if [[ -e source/${header%.h}.cpp ]]; then compile "source/${header%.h}.cpp" -O2; fi
done
# Debian's library has no F16 kernels, so a *_fp16.cpp builds those that it includes.
fp16="-O3 -march=armv8.2-a+fp16 -fvisibility=hidden -DARM_COMPUTE_ENABLE_FP16 -DENABLE_FP16_KERNELS"
fp16+=" -Isource/src/core/NEON/kernels/assembly -Isource/src/core/NEON/kernels/arm_gemm -Isource/src/cpu/kernels/assembly"
for unit in "$script_directory"/driver/*.cpp; do
  flags=-O0
  if [[ $unit == *_fp16.cpp ]]; then flags=$fp16; fi
  compile "$unit" "$flags" "$script_directory/driver/driver.h"
done

# Linking to another name leaves a running driver undisturbed.
"${cxx[@]}" "${objects[@]}" root/usr/lib/aarch64-linux-gnu/libarm_compute.so.43 \
  -Wl,--gc-sections,--allow-shlib-undefined -o driver.new
mv driver.new driver
echo "built $dir/driver"
