# Each target installs what it lacks, as root or through sudo. CMake does the building.

PYTHON := build/python/bin/python
NODE_READY := tests/browser/node_modules/ready
FRAMEWORKS_READY := tests/frameworks/node_modules/ready
MOSTLY_OTHERS := browser dashboard frameworks # Their time goes to other programs than weir.

.PHONY: all run demo demo-network test test-sanitized test-threads test-faults fuzz drill soak lint format bench package clean

all: build/build.ninja
	@cmake --build build

run: all
	build/weir serve $(ARGS)

demo: all
	@build/examples/numbers $(ARGS)

demo-network: all build/python/ready
	@$(PYTHON) examples/network_demo.py build/weir

test: all build/python/ready build/clients-ready $(NODE_READY) $(FRAMEWORKS_READY)
	@cmake --build build --target test-programs
	ctest --test-dir build --output-on-failure -j2
	$(PYTHON) -m pytest $(ARGS)

test-sanitized: build/sanitize/build.ninja build/python/ready build/clients-ready $(NODE_READY)
	@cmake --build build/sanitize --target all test-programs
	ctest --test-dir build/sanitize --output-on-failure -j2
	WEIR_BUILD=build/sanitize $(PYTHON) -m pytest $(MOSTLY_OTHERS:%=--ignore=tests/test_%.py) $(ARGS)

test-threads: build/threads/build.ninja
	@cmake --build build/threads --target thread-tests
	ctest --test-dir build/threads --output-on-failure -L threads

test-faults: all build/python/ready
	@scripts/install-packages namespaces
	unshare --map-root-user --net $(PYTHON) tests/cluster_faults.py $(ARGS)

drill: all build/python/ready
	@$(PYTHON) tests/drill.py

soak: all build/python/ready
	@cmake --build build --target load
	@$(PYTHON) tests/soak.py $(ARGS)

fuzz: build/fuzz/build.ninja
	@cmake --build build/fuzz --target fuzzers
	@scripts/fuzz $(or $(ARGS),3)

lint: build/sanitize/build.ninja build/python/ready $(NODE_READY)
	@cmake --build build/sanitize --target protos
	@scripts/lint

format: build/python/ready $(NODE_READY)
	@scripts/lint --fix

bench: all build/python/ready $(FRAMEWORKS_READY)
	@cmake --build build --target load library_bench inbox_bench
	$(PYTHON) bench/run.py $(ARGS)

package: all
	@scripts/install-packages package
	cd build && umask 022 && cpack

clean:
	rm -rf build

build/packages-ready: scripts/install-packages scripts/install-raft
	@scripts/install-packages build
	@command -v npm >/dev/null || scripts/install-packages node
	@scripts/install-raft build/raft
	@mkdir -p build && touch $@

build/clients-ready: scripts/install-packages
	@scripts/install-packages clients
	@mkdir -p build && touch $@

build/build.ninja: build/packages-ready
	cmake --preset release

build/sanitize/build.ninja: build/packages-ready
	cmake --preset sanitize

build/threads/build.ninja: build/packages-ready
	cmake --preset threads

build/fuzz/build.ninja: build/packages-ready
	@scripts/install-packages fuzz
	cmake --preset fuzz

build/python/ready: scripts/install-python
	@scripts/install-python build/python
	@touch $@

$(NODE_READY): scripts/install-browser tests/browser/package-lock.json
	@scripts/install-browser
	@touch $@

$(FRAMEWORKS_READY): scripts/install-frameworks tests/frameworks/package-lock.json
	@scripts/install-frameworks
	@touch $@
