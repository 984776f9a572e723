CARGO ?= cargo
CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR

# Set CARGO_BUILD_TARGET to build for another machine. Cargo rejects an empty one.
ifeq ($(CARGO_BUILD_TARGET),)
unexport CARGO_BUILD_TARGET
OUT := $(CARGO_TARGET_DIR)/release
else
OUT := $(CARGO_TARGET_DIR)/$(CARGO_BUILD_TARGET)/release
endif

.PHONY: all shared test test-all

all: shared

shared:
	$(CARGO) build --release
	test -L $(OUT)/liboutwards.so.0 || ln -s liboutwards.so $(OUT)/liboutwards.so.0

test:
	$(CARGO) test

test-all:
	$(CARGO) test --features all-tests
