#!/bin/bash
# Installs what is missing, builds Kiln in build/, and shows or tests it.
set -euo pipefail
cd "$(dirname "$0")"

build_packages=(autoconf automake libtool make gcc g++ libc6-dev pkgconf protobuf-c-compiler
    libprotobuf-c-dev libuv1-dev libjansson-dev nettle-dev libsleef-dev libsystemd-dev
    libopenblas-pthread-dev)
test_packages=(libcmocka-dev python3 python3-venv)
venv=$PWD/build/venv

usage() {
    cat <<EOF
usage: ./setup.sh demo                run a transform and a reduction on the best device there is
       ./setup.sh check               run every test that this machine can run
       ./setup.sh install [PACKAGE]…  only install what check needs, and these Debian packages
EOF
}

say() {
    printf '\n== %s\n' "$*"
}

fail() {
    echo "setup.sh: $*" >&2
    exit 1
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "No apt-get here, so taking the equivalents of these as installed: $*"
        return
    fi
    local package missing=() as_root=()
    for package; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]})) || return 0

    say "Installing ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

install_python_packages() {
    cmp -s tests/requirements.txt "$venv/requirements.txt" && return
    say "Installing into build/venv: $(xargs <tests/requirements.txt)"
    python3 -m venv "$venv"
    "$venv/bin/pip" install -q --disable-pip-version-check -r tests/requirements.txt
    cp tests/requirements.txt "$venv"
}

build() {
    say "Building in build/"
    autoreconf -i
    mkdir -p build
    # Every time, since packages or a CUDA toolkit may have come since the last.
    (cd build && ../configure PYTHON="$venv/bin/python" | sed -n 's/^configure: building/Building/p')
    make -C build -s -j"$(nproc)" --no-print-directory
}

show() {
    printf '\n$ kiln %s\n' "${*@Q}" | sed -E "s/'([[:alnum:]=.:_-]+)'/\1/g"
    "$bin/kiln" "$@"
}

demo() {
    bin=$PWD/build/bin
    scratch=$(mktemp -d)
    export KILN_SOCKET=$scratch/kiln.sock

    say "Starting a daemon"
    "$bin/kilnd" --cache-dir "$PWD/build/cubins" &
    daemon=$!
    trap 'kill "$daemon" 2>/dev/null && wait "$daemon"; rm -rf "$scratch"' EXIT
    cd "$scratch"
    until "$bin/kiln" status >/dev/null 2>&1; do
        kill -0 "$daemon" 2>/dev/null || fail "kilnd did not start"
        sleep 0.1
    done

    say "A transform"
    show transform 'b + s*c' 'b=[1,2,3]' 'c=[10,20,30]' s=0.5

    say "Pi from 16 million random points: a transform, then a fused reduction"
    head -c 32M /dev/urandom >x.raw
    head -c 32M /dev/urandom >y.raw
    show transform 'hypot(x, y) / 65536' x=x.raw:uint16 y=y.raw:uint16 -o radius.npy
    show reduce mean '4 * (r < 1)' r=radius.npy
    show status
}

case ${1-} in
demo)
    install_packages "${build_packages[@]}"
    build
    demo
    ;;
check)
    install_packages "${build_packages[@]}" "${test_packages[@]}"
    install_python_packages
    build
    say "Testing"
    make -C build -s -j"$(nproc)" --no-print-directory check VERBOSE=1 \
        PYTEST_FLAGS="${PYTEST_FLAGS:--q -n auto --maxprocesses 8}"
    ;;
install)
    install_packages "${build_packages[@]}" "${test_packages[@]}" "${@:2}"
    install_python_packages
    ;;
-h | --help) usage ;;
*)
    usage >&2
    exit 2
    ;;
esac
