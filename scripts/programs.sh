#!/bin/sh
# Usage: programs.sh [java] [redis-server] [chromium] [nginx]
# Gets each program that is missing from conda-forge (into .tools/) or Debian, or says what to
# install. One that would not be found by its name is linked into .venv/bin.
set -eu

is_java_17() {
    major=$("$1" -version 2>&1 | sed -n 's/.* version "\([0-9][0-9]*\).*/\1/p')
    [ "${major:-0}" -ge 17 ]
}

# Spark takes JAVA_HOME before PATH.
find_java() {
    is_java_17 .venv/bin/java && return
    is_java_17 "${JAVA_HOME:+$JAVA_HOME/bin/}java" && return
    is_java_17 java && ln -sf "$(command -v java)" .venv/bin/java && return
    is_java_17 .tools/java/bin/java && link_tool java
}

find_redis() {
    command -v redis-server >/dev/null && return
    [ -x .tools/redis-server/bin/redis-server ] && link_tool redis-server
}

# Chrome on macOS does not start through a link, so it gets a launcher.
find_chromium() {
    command -v chromium >/dev/null && return
    for browser in chromium-browser google-chrome \
        "/Applications/Chromium.app/Contents/MacOS/Chromium" \
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
        if "$browser" --version >/dev/null 2>&1; then
            printf '#!/bin/sh\nexec "%s" "$@"\n' "$browser" >.venv/bin/chromium
            chmod +x .venv/bin/chromium
            return
        fi
    done
    return 1
}

# Debian installs nginx outside an ordinary user's PATH.
find_nginx() {
    command -v nginx >/dev/null && return
    [ -x /usr/sbin/nginx ] && ln -sf /usr/sbin/nginx .venv/bin/nginx && return
    # conda-forge's bin/nginx is a launcher that does not work through a link.
    [ -x .tools/nginx/sbin/nginx ] && ln -sf ../../.tools/nginx/sbin/nginx .venv/bin/nginx
}

link_tool() { ln -sf "../../.tools/$1/bin/$1" ".venv/bin/$1"; }

# Runs an installer. Its output is long, and matters only when it fails.
run_logged() {
    mkdir -p .tools
    "$@" >>.tools/install.log 2>&1 </dev/null && return
    echo "The installer failed: see .tools/install.log" >&2
    return 1
}

install_from_conda_forge() {
    [ -n "$conda_package" ] || return 1
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    echo "Getting $conda_package from conda-forge, into .tools/" >&2
    run_logged "$conda" create --yes --prefix "$PWD/.tools/$program" \
        --override-channels --channel conda-forge "$conda_package"
}

run_as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }

install_from_debian() {
    command -v apt-get >/dev/null && run_as_root apt-get --version >/dev/null 2>&1 || return 1
    echo "Getting $program with apt-get" >&2
    run_logged run_as_root apt-get update || true
    for package in $debian_packages; do
        apt-get install --simulate "$package" >/dev/null 2>&1 || continue
        run_logged run_as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install --yes --no-install-recommends "$package" && return
    done
    return 1
}

for program in "$@"; do
    case $program in
    java)
        find=find_java conda_package=openjdk=21
        debian_packages="openjdk-21-jre-headless openjdk-17-jre-headless"
        advice="Java 17 or newer (apt install default-jre-headless, or brew install --cask temurin@21)"
        ;;
    redis-server)
        find=find_redis conda_package=redis-server debian_packages=redis-server
        advice="Redis (apt install redis-server, or brew install redis)"
        ;;
    chromium)
        find=find_chromium conda_package="" debian_packages=chromium
        advice="Chromium or Google Chrome (apt install chromium, or brew install --cask google-chrome)"
        ;;
    nginx)
        find=find_nginx conda_package=nginx debian_packages=nginx
        advice="nginx (apt install nginx, or brew install nginx)"
        ;;
    *)
        echo "Unknown program: $program" >&2
        exit 2
        ;;
    esac
    $find || { install_from_conda_forge && $find; } || { install_from_debian && $find; } || {
        echo "Install $advice, then run make again." >&2
        exit 1
    }
done
