#!/usr/bin/env bash
# Installs LLVM 22 if it is missing, and prints the Cargo features of the backends that this machine can build.
set -euo pipefail

have_llvm() {
    local config
    for config in "${LLVM_SYS_221_PREFIX:-/usr/lib/llvm-22}/bin/llvm-config" llvm-config-22 llvm-config; do
        if [[ $("$config" --version 2>/dev/null) == 22.* && -d $("$config" --includedir)/llvm-c/ ]]; then
            return 0
        fi
    done
    return 1
}

# The bindings also link against the C++ runtime, which comes with g++.
have_llvm || bash "$(dirname "$0")/apt-install.sh" llvm-22-dev g++ >&2 || true

if have_llvm; then
    echo cranelift,interp,llvm
elif [[ ${CI:-} == true ]]; then
    echo "error: could not install LLVM 22 (llvm-22-dev), and CI must test every backend" >&2
    exit 1
else
    echo "Could not install LLVM 22 (llvm-22-dev; https://apt.llvm.org has it for other releases)." >&2
    echo "Going on with the Cranelift backend and the interpreter." >&2
    echo cranelift,interp
fi
