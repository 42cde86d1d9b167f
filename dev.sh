#!/usr/bin/env bash
# Sets up, builds and checks memprofd on Debian 12. Each command first installs the packages that it lacks.
set -euo pipefail
cd "$(dirname "$0")"

usage() {
    cat <<'END'
Usage: ./dev.sh COMMAND

  run [COMMAND...] build, and show the heap of any command; by default, that of a small service
  demo             build, profile a small service, rebuild it with hints, and measure the gain
  build            build into build/bin
  package          build a .deb into build-package
  test [ARG...]    run every test; arguments go to pytest instead, such as -k agent
  sanitize         run the tests under ASan and UBSan, and the threaded ones under TSan
  lint             check formatting and the layers, and run the linters and type checkers
  format           format the source
  bench [CASE...]  measure memprofd beside its peers
END
}

build_packages=(
    gcc g++ libc6-dev make cmake ninja-build pkg-config protobuf-c-compiler libprotobuf-c-dev libuv1-dev libsqlite3-dev
    libxxhash-dev libdw-dev libelf-dev libdebuginfod-dev libmd-dev libiberty-dev libzstd-dev zlib1g-dev libjansson-dev
    libyaml-dev libpcre2-dev libinih-dev libmicrohttpd-dev libgnutls28-dev libcurl4-gnutls-dev libnats-dev libsystemd-dev
    libcmocka-dev libjemalloc-dev
)
package_packages=(dpkg-dev file)
demo_packages=(clang-22 lld-22 libclang-rt-22-dev)
test_packages=(
    "${demo_packages[@]}" llvm-22 bolt-22 libbolt-22-dev clang-19 libclang-rt-19-dev llvm-19 lld-19
    nlohmann-json3-dev google-perftools libgoogle-perftools-dev golang-go golang-github-google-pprof-dev
    rustc debuginfod dwz strace chromium firefox-esr systemd socat curl openssl zstd git time protobuf-compiler
    libmimalloc2.0 redis-tools heaptrack libpq5 libxslt1.1 zsh bash-completion man-db "${package_packages[@]}"
    python3 python3-pytest python3-pytest-xdist python3-yaml python3-protobuf python3-seccomp
)
lint_packages=(clang-format-19 clang-tidy-19 shellcheck black flake8 mypy git)

python=/usr/bin/python3 # Debian's, which sees the packages above
tools=$PWD/build/tools
PATH=$PATH:/usr/sbin:$tools/usr/bin:$tools/usr/sbin:/usr/lib/postgresql/15/bin:$tools/usr/lib/postgresql/15/bin

lists_updated=false
apt_as_root() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    $lists_updated || "${apt[@]}" update
    lists_updated=true
    [ $# = 0 ] || "${apt[@]}" "$@"
}

install_packages() {
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] || missing+=("$package")
    done
    [ ${#missing[@]} != 0 ] || return 0
    echo "Installing ${missing[*]}"
    apt_as_root install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Installing these packages would start their servers, and the tests want only the program.
unpack_program() {
    local program=$1 package=$2
    command -v "$program" >/dev/null && return
    apt_as_root
    mkdir -p "$tools"
    (cd "$tools" && apt-get -qq download "$package" && dpkg-deb -x "$package"_*.deb . && rm "$package"_*.deb)
}

install_node_modules() {
    command -v npm >/dev/null || install_packages nodejs npm
    [ tests/web/node_modules/.package-lock.json -nt tests/web/package-lock.json ] ||
        npm ci --prefix tests/web --no-audit --no-fund --loglevel error
}

# Its dependencies are hundreds of megabytes of Grafana, and the tests want only its own code.
unpack_grafana_flame_graph() {
    local folder=$tools/grafana-flamegraph
    [ ! -f "$folder/dist/index.js" ] || return 0
    mkdir -p "$folder"
    (cd "$folder" && tar xzf "$(npm pack --silent @grafana/flamegraph@11.3.1)" --strip-components 1)
}

set_up_tests() {
    install_packages "${build_packages[@]}" "${test_packages[@]}"
    unpack_program promtool prometheus
    unpack_program nats-server nats-server
    unpack_program nginx nginx
    unpack_program postgres postgresql-15
    unpack_program psql postgresql-client-15
    install_node_modules
    unpack_grafana_flame_graph
}

# build FOLDER [CMAKE OPTION...]
build() {
    cmake -S . -B "$1" -G Ninja --log-level WARNING -DMEMPROFD_WERROR=ON "${@:2}"
    cmake --build "$1"
}

unit_tests() {
    ctest --test-dir "$1" --output-on-failure --no-tests=error --parallel "$(nproc)"
}

# end_to_end_tests FOLDER [PYTEST ARG...]
end_to_end_tests() {
    MEMPROFD_BUILD=$1 MEMPROFD_TEST_CACHE=${MEMPROFD_TEST_CACHE:-$PWD/build/test-cache} \
        "$python" -m pytest -q -n "$(($(nproc) + 1))" tests/e2e "${@:2}"
}

sanitize() {
    build build-asan -DBUILD_TESTING=ON -DCMAKE_C_COMPILER=clang-19 -DMEMPROFD_SANITIZE=address,undefined
    unit_tests build-asan
    end_to_end_tests build-asan -m 'not installed'
    build build-tsan -DBUILD_TESTING=ON -DCMAKE_C_COMPILER=clang-19 -DMEMPROFD_SANITIZE=thread
    TSAN_OPTIONS="suppressions='$PWD/tests/e2e/tsan.supp'" end_to_end_tests build-tsan -m threads
}

sources() {
    git ls-files --cached --others --exclude-standard "$@"
}

lint() {
    sources '*.c' '*.h' '*.cpp' | xargs clang-format-19 --dry-run --Werror
    sources '*.sh' '*.bash' .ci/run | xargs shellcheck
    sources '*.py' | xargs black --quiet --check --diff --line-length 120
    sources '*.py' | xargs flake8
    mypy --config-file bench/mypy.ini bench
    mypy --strict tests/lint
    "$python" tests/lint/layers.py
    sources '*.go' | xargs gofmt -d | diff /dev/null -
    npm run --silent --prefix tests/web lint
    build build -DBUILD_TESTING=ON
    run-clang-tidy-19 -quiet -p build "^$PWD/(lib|daemon|client|tests|bench|docs)/" >build/clang-tidy.log 2>&1 ||
        { grep -A3 -E 'error:|warning:' build/clang-tidy.log && false; }
}

case ${1:-} in
build)
    install_packages "${build_packages[@]}"
    build build
    ;;
package)
    install_packages "${build_packages[@]}" "${package_packages[@]}"
    build build-package -DCMAKE_INSTALL_PREFIX=/usr
    cpack --config build-package/CPackConfig.cmake -B build-package
    ;;
run)
    install_packages "${build_packages[@]}"
    build build
    if [ $# = 1 ]; then
        g++ -O2 -g docs/demo/shop.cpp -o build/shop
        set -- run build/shop
    fi
    exec build/bin/memprofctl "$@"
    ;;
demo)
    install_packages "${build_packages[@]}" "${demo_packages[@]}"
    build build
    PATH=$PWD/build/bin:$PATH CXX=clang++-22 docs/demo/run.sh
    ;;
test)
    set_up_tests
    build build -DBUILD_TESTING=ON
    [ $# != 1 ] || unit_tests build
    end_to_end_tests build "${@:2}"
    ;;
sanitize)
    set_up_tests
    sanitize
    ;;
lint)
    set_up_tests
    install_packages "${lint_packages[@]}"
    lint
    ;;
format)
    install_packages "${lint_packages[@]}"
    sources '*.c' '*.h' '*.cpp' | xargs clang-format-19 -i
    sources '*.py' | xargs black --quiet --line-length 120
    ;;
bench)
    set_up_tests
    build build -DBUILD_TESTING=ON
    install_packages python3-matplotlib libgmock-dev libgtest-dev libsnappy-dev
    "$python" bench/run.py "${@:2}"
    [ $# != 1 ] || "$python" bench/plot.py build/bench-results build/bench-results/performance.png
    ;;
help | -h | --help)
    usage
    ;;
*)
    usage >&2
    exit 2
    ;;
esac
