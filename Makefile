CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/arcweld
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
PREFIX ?= $(or $(CARGO_HOME),$(HOME)/.cargo)

# Starts a recipe: installs LLVM if it is missing, and sets $features to the backends that can be built.
WITH_FEATURES = features=$$(bash scripts/backend-features.sh) &&
# For such a recipe: every crate that can be built.
WORKSPACE = --workspace --features $$features $$(echo $$features | grep -q llvm || echo --exclude arcweld-llvm)

.PHONY: demo build install test lint check-features check-tpch check-tpcds check-upstream check-valgrind check-standalone bench-env bench bench-ir

demo: build
	"$(TARGET)/release/arcweld" demo $(ARGS)

# Both programs at once, so that they share one build of DataFusion.
build:
	$(WITH_FEATURES) cargo build --locked --release -p arcweld-cli -p arcweld-bench --features $$features

install: build
	install -D "$(TARGET)/release/arcweld" "$(PREFIX)/bin/arcweld"

test:
	$(WITH_FEATURES) cargo test --locked $(WORKSPACE)

lint:
	cargo fmt --all --check
	$(WITH_FEATURES) cargo clippy --locked $(WORKSPACE) --all-targets -- --deny warnings
	bash scripts/python-env.sh "$(CACHE)/lint-venv" bench/requirements-lint.txt
	cd bench && "$(CACHE)/lint-venv/bin/ruff" check && "$(CACHE)/lint-venv/bin/ruff" format --check
	cd bench && "$(CACHE)/lint-venv/bin/mypy"

check-features:
	bash scripts/check-features.sh $(SUBSETS)

# TPC-H Q1 and Q6 at scale factor 1, from Parquet, on each backend, against the official answers.
check-tpch: build
	$(WITH_FEATURES) "$(TARGET)/release/arcweld" demo --mode parquet --query q01,q06 --backend $$features --runs 1

# All of TPC-DS at scale factor 1 against stock DataFusion, and the share of its operators that is compiled.
check-tpcds: build bench-env
	data=$$(cd bench && "$(CACHE)/venv/bin/python" -m driver.data "$(CACHE)/data" tpcds) && \
	$(WITH_FEATURES) "$(TARGET)/release/arcweld-bench" --suite tpcds --data "$$data" \
		--backend off,auto,$$(echo $$features | sed s:,interp::) --runs 1 --census 95 $(ARGS)

# DataFusion's own test files on each backend, record by record against stock DataFusion.
check-upstream:
	$(WITH_FEATURES) cargo build --locked $(WORKSPACE) --bin arcweld-bench && \
	"$(TARGET)/debug/arcweld-bench" upstream $(or $(BACKENDS),$$features) $(ARGS)

# The runtime and generated code under memcheck. It hides AVX-512 from the program, and sees code that is written late.
VALGRIND = valgrind --quiet --error-exitcode=1 --smc-check=all-non-file
check-valgrind:
	command -v valgrind >/dev/null || bash scripts/apt-install.sh valgrind
	$(WITH_FEATURES) ARCWELD_CASES=$(or $(CASES),60) cargo test --locked $(WORKSPACE) \
		--config "target.'cfg(unix)'.runner = '$(VALGRIND)'" --test harness --test staging --test sql -- \
		$(or $(TESTS),three_backends_agree scenarios tiers_switch block prefetched random_queries_give)

bench-env:
	bash scripts/python-env.sh "$(CACHE)/venv" bench/requirements.txt

bench: build bench-env
	@cd bench && "$(CACHE)/venv/bin/python" -m driver \
		--binary "$(TARGET)/release/arcweld-bench" --data-root "$(CACHE)/data" $(ARGS)

# A crate outside the workspace builds and runs a program, on the workspace's versions of its dependencies.
check-standalone:
	cp Cargo.lock examples/standalone/
	cargo run --manifest-path examples/standalone/Cargo.toml --target-dir "$(TARGET)/standalone"

# Only the loops written by hand are built for the native CPU: the libraries are built as users build them.
bench-ir:
	cargo rustc --locked --release -p arcweld-llvm --example loops -- -C target-cpu=native
	"$(TARGET)/release/examples/loops" $(ARGS)
