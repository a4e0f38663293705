#!/usr/bin/env bash
# check-packages.sh TARGET: packages the library crates, and asks one question through each way to install arcweld:
# `cargo install` and a new crate, both from this repository's URL, and the wheel in TARGET/wheels.
set -euo pipefail
cd "$(dirname "$0")/.."

repository=file://$PWD wheels=$1/wheels
export CARGO_TARGET_DIR=$1/packages CARGO_PROFILE_DEV_DEBUG=false
query='explain analyze select sum(value * value + 5) from range(10000000)'

is_compiled() {
    local plan
    plan=$("$@")
    [[ $plan == *ArcweldExec*backend=*cranelift* ]] || { echo "error: $1 did not compile: $plan" >&2; exit 1; }
    echo "$1 compiles its queries"
}

cargo package --locked --package=arcweld{,-ir,-interp,-codegen,-cranelift,-testing} \
    $(bash scripts/backend-features.sh | grep -q llvm && echo --package=arcweld-llvm)

desk=$(mktemp -d)
trap 'rm -rf "$desk"' EXIT
cd "$desk"

python3 -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check "$wheels"/*.whl pyarrow
is_compiled venv/bin/python -c 'import arcweld, sys; print(arcweld.sql(sys.argv[1]).to_arrow().to_pylist())' "$query"

cargo install --quiet --locked --debug --git "$repository" --root . arcweld-cli
is_compiled bin/arcweld -c "$query"

cargo new --quiet --vcs none user
cd user
cargo add --quiet arcweld --git "$repository"
cargo add --quiet tokio --features macros,rt-multi-thread
cat >src/main.rs <<RUST
#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Ok(arcweld::session().sql("$query").await?.show().await?)
}
RUST
is_compiled cargo run --quiet
