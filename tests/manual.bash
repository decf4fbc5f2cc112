# shellcheck shell=bash
# The shell in which test_manual.py runs the manual's snippets. It is given ROOT, BUILD, PYTHON, and the ports' OFFSET.
set -euo pipefail

# Commands that are run, on the test's ports and in its folder.

# `weir serve` goes on, as if in a terminal of its own.
weir() {
    local words=() moved=$OFFSET ready
    case "$1 ${2:-}" in
    "serve "*)
        while (($#)); do
            if [[ $1 == --port-offset ]]; then moved=$((moved + $2)) && shift; else words+=("$1"); fi
            shift
        done
        read -r ready < <("$BUILD/weir" "${words[@]}" --port-offset "$moved")
        [[ $ready == "weir ready"* ]]
        ;;
    "user add") "$BUILD/weir" "$@" <<<PASSWORD ;;
    *) "$BUILD/weir" "$@" ;;
    esac
}

curl() { command curl --silent --show-error --fail-with-body "$@"; }
redis-cli() { command redis-cli -e -p $((6379 + OFFSET)) "$@"; }
mosquitto_pub() { command mosquitto_pub -p $((1883 + OFFSET)) "$@"; }
mosquitto_sub() { command mosquitto_sub -p $((1883 + OFFSET)) "$@"; }
sudo() { "$@"; }

cc() {
    local sanitizers
    sanitizers=$(sed -n 's/^WEIR_SANITIZERS:STRING=//p' "$BUILD/CMakeCache.txt")
    command cc -Wall -Werror ${sanitizers:+"-fsanitize=$sanitizers"} "$@"
}

cmake() {
    case $1 in
    --install) command cmake --install "$BUILD" --prefix prefix ;;
    --build) ninja -C "$BUILD" -t query "$4" >/dev/null ;; # Not run: only its target is looked up.
    *) false ;;
    esac
}

# The linker looks where `cmake --install` has put them.
libraries=$PWD/prefix/$(sed -n 's/^CMAKE_INSTALL_LIBDIR:PATH=//p' "$BUILD/CMakeCache.txt")
export LD_LIBRARY_PATH=$libraries PKG_CONFIG_PATH=$libraries/pkgconfig
ldconfig() { :; }

build/weir() { weir "$@"; }
build/bench/inbox_bench() { "$BUILD/bench/inbox_bench" "$@"; }
build/tests/simulation() { "$BUILD/tests/simulation" "$@"; }

build/python/bin/python() {
    if [[ $1 == -m ]]; then # A test run: it is only collected.
        (cd "$ROOT" && "$PYTHON" "$@" --collect-only -n0 -p no:cacheprovider)
    else # A server, which goes on once it has printed a line.
        read -r _ < <("$PYTHON" "$ROOT/$1" "${@:2}")
    fi
}

# Commands that a test cannot run, and what is checked instead. test_packaging.py starts what the unit and the
# containers would.

# The target exists, and the benchmarks take the arguments.
make() {
    command make -C "$ROOT" --dry-run "$@" >/dev/null
    if [[ ${1:-} == bench && ${2:-} == ARGS=* && $2 != *--rabbitmq* ]]; then
        # shellcheck disable=SC2086
        (cd "$ROOT/bench" && "$PYTHON" -c 'import run; run.parse_arguments()' ${2#ARGS=})
    fi
}

# That is what the package and the tarball will be called.
apt() { [[ $2 == "./build/weir_*.deb" ]] && grep -q 'DEBIAN_FILE_NAME "DEB-DEFAULT"' "$BUILD/CPackConfig.cmake"; }
tar() { [[ $2 == "build/weir-*.tar.gz" ]] && grep -q 'CPACK_PACKAGE_FILE_NAME "weir-' "$BUILD/CPackConfig.cmake"; }

# There is such a unit.
systemctl() { [[ -e $ROOT/packaging/${*: -1}.service ]]; }

# The image has the variables, ports and volumes.
docker() {
    while (($#)); do
        case $1 in
        -e) grep -q "_env=$2\"" "$ROOT/Dockerfile" ;;
        -p) grep -q "^EXPOSE.* ${2##*:}\b" "$ROOT/Dockerfile" ;;
        -v) grep -qx "VOLUME ${2#*:}" "$ROOT/Dockerfile" ;;
        esac
        shift
    done
}

# There is such a fuzzer.
build/fuzz/tests/fuzz/fuzz_amqp() { [[ -e $ROOT/tests/fuzz/targets/amqp.c && -d $ROOT/${1%/*} ]]; }
