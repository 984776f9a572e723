# make            the libraries and the command, in target/release
# make demo       shows the report of a program that crashes
# make test       the tests that need only Rust and a C/C++ compiler
# make test-all   every test; .ci/packages lists what they need
# make test-hosts real programs, alone and with the library; HOSTS= picks some
# make test-cross the C tests on other processors and C libraries; TARGET=a,b picks some
# make test-sanitizers the tests under AddressSanitizer and Valgrind; TOOL= picks one
# make fuzz       ten minutes for each fuzz target; TARGET= picks one
# make soak       ten minutes of signals, threads, dlopen and fork
# make bench      the benchmarks; `make chart` draws docs/speed.svg from their results
# make bench-hosts only those in real programs; HOSTS= picks tables and programs
# make examples   the programs of examples/, in target/examples
# make headers    regenerates the headers that come from the Rust sources
# make record-abi adds new symbols, layouts and constants to c-tests/abi
# make lint       rustfmt, clippy and shellcheck
# make install    see docs/install.md
# make deb        Debian packages, in target/deb; `make test-swap` tries them in a scratch root
# make dist       a source archive of the last commit, in target/dist
#
# PROFILE=quick builds and tests in target/quick, without link-time optimisation.

PREFIX ?= /usr/local
BINDIR ?= bin
LIBDIR ?= lib
INCLUDEDIR ?= include
MANDIR ?= share/man

CARGO ?= cargo
CARGO_TARGET_DIR ?= target
CFLAGS ?= -O2 -g
PROFILE ?= release
export CARGO_TARGET_DIR PROFILE

# To build for another machine, set CARGO_BUILD_TARGET, and TARGET_CC to its C compiler.
TARGET_CC ?= $(CC)
PROFILE_DIR := $(patsubst dev,debug,$(PROFILE))
ifeq ($(CARGO_BUILD_TARGET),)
unexport CARGO_BUILD_TARGET
RELEASE := $(PROFILE_DIR)
else
RELEASE := $(CARGO_BUILD_TARGET)/$(PROFILE_DIR)
endif

OUT := $(CARGO_TARGET_DIR)/$(RELEASE)
STATICLIB_DIR := $(CARGO_TARGET_DIR)/staticlib
STATICLIB := $(STATICLIB_DIR)/$(RELEASE)/liboutwards.a
EXAMPLES := $(CARGO_TARGET_DIR)/examples

.PHONY: all shared archive dwfl demo test test-all bench chart examples headers record-abi lint install dist
.PHONY: command companions built deb test-swap bench-hosts test-hosts test-cross test-sanitizers fuzz soak clean FORCE
.DELETE_ON_ERROR:

all: shared archive dwfl companions command
	@touch $(OUT)/.built

shared:
	$(CARGO) build --profile $(PROFILE)
	@test -L $(OUT)/liboutwards.so.0 || ln -s liboutwards.so $(OUT)/liboutwards.so.0

COMMAND := --manifest-path cli/Cargo.toml

command:
	$(CARGO) build $(COMMAND) --profile $(PROFILE)

archive: $(OUT)/liboutwards.a

# The compiled dependencies are shared, but the unfinished archive lands in a folder of its own.
$(STATICLIB): shared FORCE
	CARGO_BUILD_BUILD_DIR=$(abspath $(or $(CARGO_BUILD_BUILD_DIR),$(CARGO_TARGET_DIR))) \
	    $(CARGO) rustc --profile $(PROFILE) --package outwards-capi --lib --crate-type staticlib --no-default-features \
	    --features dwfl --target-dir $(STATICLIB_DIR)

$(OUT)/liboutwards.a: $(STATICLIB) scripts/finish-archive
	CC='$(TARGET_CC)' scripts/finish-archive $(STATICLIB) $(OUT)/liboutwards.so $@

dwfl: $(OUT)/liboutwards-dwfl.so
	@test -L $<.0 || ln -s $(<F) $<.0

$(OUT)/liboutwards-dwfl.so: $(STATICLIB) scripts/link-dwfl
	CC='$(TARGET_CC)' scripts/link-dwfl $(STATICLIB) $(OUT)/liboutwards.so $@

companions: $(OUT)/sonames/libunwind.so.8

$(OUT)/sonames/libunwind.so.8: $(wildcard src/linking/*) scripts/link-companions | shared
	CC='$(TARGET_CC)' scripts/link-companions $(OUT)

EXAMPLE_CC = mkdir -p $(@D) && $(TARGET_CC) $(CFLAGS) -Wall -Wextra -Werror -pthread -Iinclude -o $@ $< \
    -L$(OUT) -loutwards -Wl,-rpath,'$$ORIGIN/../$(RELEASE)'
PRELOADED_EXAMPLES := profiler
EXAMPLE_NAMES := $(basename $(notdir $(wildcard examples/*.c)))

examples: $(addprefix $(EXAMPLES)/,$(foreach name,$(EXAMPLE_NAMES), \
    $(name)$(if $(filter $(name),$(PRELOADED_EXAMPLES)),.so)))

$(EXAMPLES)/%: examples/%.c shared
	$(EXAMPLE_CC)

$(EXAMPLES)/%.so: examples/%.c shared
	$(EXAMPLE_CC) -shared -fPIC

# This one knows nothing of the library.
$(EXAMPLES)/crash: examples/crash.c
	mkdir -p $(@D) && $(TARGET_CC) $(CFLAGS) -Wall -Wextra -Werror -o $@ $<

# The program must die of SIGSEGV, as it does without the library.
demo: $(EXAMPLES)/crash shared
	ulimit -c 0; LD_PRELOAD=$(OUT)/liboutwards.so OUTWARDS_SIGNALS=fatal $<; test $$? -eq 139

test:
	$(CARGO) test

test-all:
	$(CARGO) test --features all-tests

test-hosts:
	$(CARGO) test --features all-tests --test hosts -- --ignored $(HOSTS)

# The Rust side of this benchmark only starts C programs, so it shares the tests' build.
TRACES_BENCH = $(CARGO) bench --profile test --bench traces --

bench: bench-names bench-samples bench-hosts bench-growth
	$(TRACES_BENCH) $(WORKLOADS)
	$(CARGO) bench --profile test --bench dwfl
	$(CARGO) bench --profile test --bench command

NAMES_BENCH := --manifest-path benches/names/Cargo.toml
LIBRARY_FOLDER = $(dir $(realpath $(shell $(CC) -print-file-name=libc.so.6)))
NAMED_FILES ?= $(wildcard $(addprefix $(LIBRARY_FOLDER),libc.so.6 libpython3.*d.so.1.0 \
	debug/libstdc++.so.6 ceph/libceph-common.so.2))

.PHONY: bench-names
bench-names: shared
	$(CARGO) run $(NAMES_BENCH) --release -- $(OUT)/liboutwards.so $(NAMED_FILES)

.PHONY: bench-growth
bench-growth:
	$(CARGO) bench --profile test --bench growth

bench-hosts:
	$(CARGO) bench --profile test --bench hosts -- $(HOSTS)

SAMPLES_BENCH := --manifest-path benches/samples/Cargo.toml
SAMPLES_TEST := --manifest-path tests/samples/Cargo.toml

.PHONY: bench-samples compare-samples
bench-samples: shared
	$(CARGO) run $(SAMPLES_BENCH) --release -- $(OUT)/liboutwards.so

compare-samples: shared
	$(CARGO) run $(SAMPLES_TEST) -- $(OUT)/liboutwards.so

chart:
	$(TRACES_BENCH) --chart

test-cross:
	scripts/test-cross $(TARGET)

test-sanitizers: shared
	scripts/test-sanitizers $(TOOL)

fuzz:
	scripts/fuzz $(TARGET)

soak:
	SOAK_SECONDS=$${SOAK_SECONDS:-600} $(CARGO) test --test c hardening::unemulated::soak -- --nocapture

headers:
	OUTWARDS_WRITE_HEADERS=1 $(CARGO) test --test headers

record-abi:
	OUTWARDS_RECORD_ABI=1 $(CARGO) test --test c are_recorded

lint:
	$(CARGO) fmt --all --check
	$(CARGO) check
	$(CARGO) clippy --all-targets --all-features -- -D warnings
	$(CARGO) clippy --package outwards-fuzz --no-default-features -- -D warnings
	for package in '$(COMMAND)' '$(SAMPLES_TEST)' '$(SAMPLES_BENCH)' '$(NAMES_BENCH)'; do \
	    $(CARGO) fmt $$package --check && $(CARGO) clippy $$package -- -D warnings || exit; done
	shellcheck .ci/run $(wildcard scripts/*)

# After `make`, installing runs no cargo, which `sudo` would seldom find.
$(OUT)/.built: Cargo.toml Cargo.lock $(wildcard build.rs) $(shell find src engine cli/src -type f) cli/Cargo.toml
	$(MAKE) all

built: $(OUT)/.built

export DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR MANDIR
install: built
	@scripts/install $(OUT)

# debhelper writes beside debian/ and above it, so it gets a copy. It packs what `make` has built.
DEB := $(CARGO_TARGET_DIR)/deb

deb: all
	rm -rf $(DEB) && mkdir -p $(DEB)/source && cp -R debian $(DEB)/source
	cd $(DEB)/source && OUTWARDS_SOURCE='$(CURDIR)' CARGO_TARGET_DIR='$(abspath $(CARGO_TARGET_DIR))' \
	    MAKEFLAGS= DEB_BUILD_OPTIONS="nocheck $$DEB_BUILD_OPTIONS" dpkg-buildpackage --build=binary --no-sign \
	    --no-pre-clean --check-builddeps --build-profiles=nocheck,pkg.outwards.rustup

test-swap: deb
	scripts/test-swap $(DEB)

DIST = outwards-$(shell git show HEAD:Cargo.toml | sed -n 's/^version = "\(.*\)"/\1/p' | head -n 1)

dist:
	mkdir -p $(CARGO_TARGET_DIR)/dist
	git archive --prefix=$(DIST)/ --output=$(CARGO_TARGET_DIR)/dist/$(DIST).tar.gz HEAD

clean:
	$(CARGO) clean
