CARGO ?= cargo
TARGET = $(or $(CARGO_TARGET_DIR),target)
QUORATE = $(TARGET)/release/quorate
SHIPPED = -p quorate -p quorate-openssl -p quorate-pkcs11
SEEDS ?= 10000
FIRST_SEED ?= 0
MINUTES ?= 30
YEARS ?= 10
DEEPER ?= 1
WALKS ?= 500
ARM = aarch64-unknown-linux-gnu
CRATES ?= quorate-math quorate-protocol quorate-envelope quorate-keyfile

.PHONY: build package tarball check-cargo-install demo test test-slow test-future test-arm lint simulate model soak leakage fuzz bench

build:
	$(CARGO) build --locked --release $(SHIPPED)

package: tarball
	packaging/deb.sh $(TARGET)/release $(TARGET)/dist

tarball: build
	packaging/tarball.sh $(TARGET)/release $(TARGET)/dist

# Builds the last commit from nothing, which takes too long for CI.
check-cargo-install:
	packaging/check-cargo-install.sh

# make demo [KEY=site.key] [CERT=site.crt] [PASSWORD_FILE=file]
demo: build
	@$(QUORATE) dev -- sh demo/https.sh

# make test [ONLY=backup] [SKIP=rfc_9497]
# The Go tests need a cluster, so Cargo's run them: ONLY=libraries.
# With QUORATE_NO_SKIP=1, a test that lacks a program or a file fails instead of saying that it was skipped.
test:
	$(CARGO) test --locked --workspace --no-fail-fast -- $(ONLY) $(SKIP:%=--skip %)

# The tests that take minutes each.
test-slow:
	$(CARGO) test --locked --workspace --test e2e epochs::moves:: -- --ignored

# make test-future [YEARS=10] [ONLY=backup]
# As a runner, faketime reaches the tests and not Cargo, which compares the times of files.
test-future:
	FAKETIME_FORCE_MONOTONIC_FIX=0 $(CARGO) test --locked --workspace --no-fail-fast \
		--config 'target."cfg(unix)".runner = "faketime -m --exclude-monotonic -f +$(YEARS)y"' -- $(ONLY)

# make test-arm [CRATES=quorate-math] [ONLY=inverse]
# Needs `rustup target add aarch64-unknown-linux-gnu`, and Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
# It leaves out the models of the x86-64 kernels, and the simulations, which are too slow to emulate.
test-arm:
	$(CARGO) test --locked --no-fail-fast --target $(ARM) $(CRATES:%=-p %) \
		--config 'target.$(ARM).linker = "aarch64-linux-gnu-gcc"' \
		--config 'target.$(ARM).runner = "qemu-aarch64 -L /usr/aarch64-linux-gnu"' \
		-- $(ONLY) --skip on_model --skip simulation $(SKIP:%=--skip %)

lint:
	$(CARGO) fmt --all --check
	rustfmt --edition 2024 --check tools/fuzz/targets/*.rs
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) deny --locked check licenses sources bans
	test -z "$$(gofmt -l clients crates tools/bench)"
	for module in clients/go tools/bench/go tools/bench/circl crates/cli/quorate/tests/e2e/doors/openbao; do \
		CGO_ENABLED=0 go vet -C $$module -tags cluster ./... || exit; done
	clients/caddy/minimal.sh vet ./...
	cppcheck --quiet --error-exitcode=1 --enable=warning,performance,portability crates tools/bench/src
	ruff check --no-cache --extend-select ANN crates
	ruff format --no-cache --check --line-length 100 crates
	shellcheck .ci/run clients/caddy/*.sh demo/*.sh tools/fuzz/*.sh packaging/*.sh packaging/debian/p*

# make simulate [SEEDS=10000] [FIRST_SEED=0]
simulate:
	QUORATE_SEEDS=$(SEEDS) QUORATE_FIRST_SEED=$(FIRST_SEED) \
		$(CARGO) test --locked --workspace --lib simulation::simulation

# make model [DEEPER=1] [WALKS=500]
model:
	QUORATE_EXTRA_DEPTH=$(DEEPER) QUORATE_WALKS=$(WALKS) $(CARGO) test --locked --workspace --lib \
		tests::model::holds -- --nocapture

# make soak [MINUTES=30], as root. MINUTES=1 has each fault once.
soak:
	QUORATE_MINUTES=$(MINUTES) $(CARGO) test --locked --workspace --test e2e soak:: -- --ignored --nocapture

# make leakage [SECONDS=20], for each test
leakage:
	$(CARGO) run --locked --release -p quorate-protocol --example leakage -- $(SECONDS)

# make fuzz [SECONDS=120] [TARGETS="raft catalog"], for each target
fuzz:
	tools/fuzz/run.sh $(or $(SECONDS),120) $(TARGETS)

# make bench [ONLY=sign,handshake]
bench:
	$(CARGO) build --locked --release $(SHIPPED) -p quorate-bench
	go build -C tools/bench/circl -o $(abspath $(TARGET))/release/circl-bench
	go build -C tools/bench/go -o $(abspath $(TARGET))/release/go-bench
	$(QUORATE)-bench $(ONLY:%=--only %) --publish docs/operate/benchmarks.md \
		--sum-up README.md,docs/operate/performance.md --json >$(TARGET)/bench.json
