CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/arcweld
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
PREFIX ?= $(or $(CARGO_HOME),$(HOME)/.cargo)

# Starts a recipe: installs LLVM if it is missing, and sets $features to the backends that can be built.
WITH_FEATURES = features=$$(bash scripts/backend-features.sh) &&
# For such a recipe: every crate that can be built.
WORKSPACE = --workspace --features $$features,cluster $$(echo $$features | grep -q llvm || echo --exclude arcweld-llvm)

.PHONY: demo build install install-cluster wheel test test-rust test-python python-package lint \
	check-features check-tpch check-tpcds check-upstream check-valgrind check-standalone check-spark check-aarch64 \
	check-packages bench-env bench bench-ir bench-python bench-cluster

demo: build
	"$(TARGET)/release/arcweld" demo $(ARGS)

# Both programs at once, so that they share one build of DataFusion.
build:
	$(WITH_FEATURES) cargo build --locked --release -p arcweld-cli -p arcweld-bench --features $$features

install: build
	install -D "$(TARGET)/release/arcweld" "$(PREFIX)/bin/arcweld"

# Also Ballista's scheduler and executor, and an `arcweld` that can send them queries.
install-cluster:
	$(WITH_FEATURES) cargo build --locked --release $(WORKSPACE) --bin arcweld --bin arcweld-cluster
	install -D -t "$(PREFIX)/bin" "$(TARGET)/release/arcweld" "$(TARGET)/release/arcweld-cluster"

wheel:
	bash scripts/python-env.sh "$(CACHE)/wheel-venv" apps/python/requirements-build.txt
	rm -rf "$(TARGET)/wheels"
	"$(CACHE)/wheel-venv/bin/maturin" build --release --strip --manifest-path apps/python/Cargo.toml

test: test-rust test-python

test-rust:
	$(WITH_FEATURES) cargo test --locked $(WORKSPACE)

# A wheel would build DataFusion again, so the tests import the package from a folder.
PYTHON_PACKAGE = $(TARGET)/debug/python
python-package:
	$(WITH_FEATURES) cargo build --locked $(WORKSPACE) --lib
	rm -rf "$(PYTHON_PACKAGE)" && cp -r apps/python/python "$(PYTHON_PACKAGE)"
	ln "$(TARGET)/debug/lib_arcweld.so" "$(PYTHON_PACKAGE)/arcweld/_arcweld.abi3.so"

PYTEST = PYTHONPATH="$(PYTHON_PACKAGE)" "$(CACHE)/test-venv/bin/pytest" --quiet -c pyproject.toml -p no:cacheprovider
test-python: python-package
	bash scripts/python-env.sh "$(CACHE)/test-venv" apps/python/requirements.txt
	$(PYTEST) apps/python/tests --ignore apps/python/tests/spark

# Rows against those that Spark writes, and the example that runs inside it.
check-spark: python-package
	command -v java >/dev/null || bash scripts/apt-install.sh default-jre-headless
	bash scripts/python-env.sh "$(CACHE)/test-venv" apps/python/requirements.txt apps/python/requirements-spark.txt
	$(PYTEST) apps/python/tests/spark

lint:
	cargo fmt --all --check
	$(WITH_FEATURES) cargo clippy --locked $(WORKSPACE) --all-targets -- --deny warnings
	bash scripts/python-env.sh "$(CACHE)/lint-venv" scripts/requirements-lint.txt
	"$(CACHE)/lint-venv/bin/ruff" check && "$(CACHE)/lint-venv/bin/ruff" format --check
	"$(CACHE)/lint-venv/bin/mypy"

# The IR, the interpreter and Cranelift for AArch64, under an emulator.
check-aarch64:
	{ command -v aarch64-linux-gnu-gcc && command -v qemu-aarch64; } >/dev/null || \
		bash scripts/apt-install.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	rustup target add aarch64-unknown-linux-gnu
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu" \
	cargo test --locked --release --target aarch64-unknown-linux-gnu --no-fail-fast \
		-p arcweld-ir -p arcweld-interp -p arcweld-cranelift --lib --test '*' -- $(TESTS)

# Each way to install arcweld, from the last commit and outside the checkout.
check-packages: wheel
	bash scripts/check-packages.sh "$(TARGET)"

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

# The Python package beside other libraries, on one pyarrow table.
bench-python: wheel bench-env
	"$(CACHE)/venv/bin/pip" install --quiet --force-reinstall "$(TARGET)"/wheels/*.whl
	$(MAKE) bench ARGS="--suite expr --mode pyarrow --engine python,duckdb,polars,datafusion-python $(ARGS)"

# TPC-H at scale factor 1 on two executors, beside Ballista's own.
bench-cluster:
	$(WITH_FEATURES) cargo build --locked --release $(WORKSPACE) --bin arcweld-cluster --example tpch
	"$(TARGET)/release/examples/tpch" "$(TARGET)/release/arcweld-cluster" "$(CACHE)/demo/tpch-1" $(ARGS)

# A crate outside the workspace builds and runs a program, on the workspace's versions of its dependencies.
check-standalone:
	cp Cargo.lock examples/standalone/
	cargo run --manifest-path examples/standalone/Cargo.toml --target-dir "$(TARGET)/standalone"

# Only the loops written by hand are built for the native CPU: the libraries are built as users build them.
bench-ir:
	cargo rustc --locked --release -p arcweld-llvm --example loops -- -C target-cpu=native
	"$(TARGET)/release/examples/loops" $(ARGS)
