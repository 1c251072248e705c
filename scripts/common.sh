# shellcheck shell=bash
# What the scripts share. Sourcing it changes to the root of the repository.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/outrider
venv=$cache/venv
build_dir=${OUTRIDER_BUILD_DIR:-build}

say() {
    printf '\n==> %s\n' "$*"
}

fail() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "This system has no apt, so I assume that it has the like of: $*"
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || command -v sudo >/dev/null ||
        fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
    say "Installing with apt-get, as root: ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Installs what the build needs, and any further packages named.
install_build_tools() {
    install_packages build-essential cmake pkg-config libcmocka-dev libcurl4-openssl-dev \
        libjansson-dev libmicrohttpd-dev librdkafka-dev librocksdb-dev libssl-dev libuv1-dev \
        libxxhash-dev libyaml-dev uthash-dev libmariadb-dev libpq-dev "$@"
}

# Installs what the build and the tests need.
install_test_tools() {
    install_build_tools ca-certificates chromium default-jre-headless maven openssl python3-venv \
        mariadb-client-core mariadb-server-core postgresql
    if ! cmp -s tests/requirements.txt "$venv/requirements.txt"; then
        say "Installing tests/requirements.txt into $venv"
        python3 -m venv "$venv"
        "$venv/bin/pip" install -q --disable-pip-version-check -r tests/requirements.txt
        cp tests/requirements.txt "$venv/requirements.txt"
    fi
}

# Installs what the tests of the chart, the alerts, the packages and the examples need. Without it
# they are skipped. Debian 12's promtool comes with a server, so it is unpacked and not installed.
install_deployment_tools() {
    install_packages curl dpkg-dev file git jq ruby ruby-activerecord ruby-mysql2 ruby-pg
    local tools=$cache/tools package=prometheus
    if command -v micromamba >/dev/null && [[ ! -x $tools/bin/kube-apiserver ]]; then
        say "Installing helm, kube-apiserver and etcd into $tools"
        rm -rf "$tools"
        micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
            kubernetes-helm kubernetes-server kubernetes-client etcd
    fi
    if command -v apt-get >/dev/null && [[ ! -x $tools/bin/promtool ]]; then
        say "Unpacking promtool into $tools"
        apt-cache show "$package" >/dev/null 2>&1 || as_root apt-get update -qq
        ! apt-cache show promtool >/dev/null 2>&1 || package=promtool
        mkdir -p "$tools"
        (cd "$tools" && apt-get download -qq -o APT::Sandbox::User=root "$package")
        dpkg-deb --fsys-tarfile "$tools/$package"_*.deb |
            tar -x -C "$tools" --strip-components=2 ./usr/bin/promtool
        rm "$tools/$package"_*.deb
    fi
}

# Builds the named targets.
build() {
    say "Building in $build_dir"
    cmake -S . -B "$build_dir" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF
    cmake --build "$build_dir" --parallel "$(nproc)" --target "$@"
}

# Sets up a build with Clang, the named sanitizers and the given optimisation.
configure_with_clang() {
    install_build_tools clang libclang-rt-dev llvm
    cmake -S . -B "$build_dir" --log-level=WARNING -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_C_FLAGS="$2 -gline-tables-only" -DOUTRIDER_SANITIZE="$1"
}
