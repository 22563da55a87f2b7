# Debian's cross compiler for 64-bit Arm, with QEMU to run what it builds.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)

# The oldest CPU that Linnet supports, so that any newer instruction traps.
set(CMAKE_CROSSCOMPILING_EMULATOR
  env QEMU_CPU=cortex-a53 QEMU_LD_PREFIX=/usr/aarch64-linux-gnu qemu-aarch64)
