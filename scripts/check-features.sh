#!/usr/bin/env bash
# Builds the program with each subset of the backends, or with those given as arguments, such as "" or interp,llvm.
# Each must answer a query on the backends that it has, and name the feature of those that it lacks.
set -euo pipefail
cd "$(dirname "$0")/.."

IFS=, read -ra backends <<<"$(bash scripts/backend-features.sh)"
((${#backends[@]} > 0))
program=${CARGO_TARGET_DIR:-target}/debug/arcweld
query='select sum(value * 2 + 1) as s from range(1000)'

fail() {
    echo "error: with features [$features], $1" >&2
    exit 1
}

subsets=("$@")
for ((subset = 0; $# == 0 && subset < 1 << ${#backends[@]}; subset++)); do
    features=
    for index in "${!backends[@]}"; do
        if ((subset >> index & 1)); then features+=${backends[index]},; fi
    done
    subsets+=("$features")
done

for features in "${subsets[@]}"; do
    echo "features: [$features]"
    # With the whole workspace selected, DataFusion keeps the features that the tests built it with.
    cargo build --locked --quiet --workspace --no-default-features --features "$features" --bin arcweld \
        $([[ ${backends[*]} == *llvm* ]] || echo --exclude arcweld-llvm)

    [[ $("$program" -c "$query") == $'s\n1000000' ]] || fail "the answer is wrong"
    for backend in cranelift interp llvm; do
        output=$("$program" --backend $backend -c "$query" -c "explain analyze $query" 2>&1) || true
        if [[ $features == *$backend* ]]; then
            [[ $output == $'s\n1000000\n'*"backend=$backend"* ]] || fail "$backend did not run: $output"
        else
            [[ $output == *"feature \`$backend\`"* ]] || fail "asking for $backend gave: $output"
        fi
    done
done
