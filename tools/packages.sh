# shellcheck shell=bash
# The Debian 12 packages that Linnet needs, for other scripts to source.

build_packages=(
  cmake g++ ninja-build flatbuffers-compiler libflatbuffers-dev libhwy-dev libprotozero-dev
  libxxhash-dev libcli11-dev libstb-dev libzip-dev nlohmann-json3-dev libpcre2-dev libutf8proc-dev
)
test_packages=(
  dpkg-dev file libbenchmark-dev libgmock-dev libgtest-dev libprotobuf-dev pkg-config
  python3-venv qemu-user
)
ci_packages=(clang-format clang-tidy g++-aarch64-linux-gnu git googletest libsimde-dev mold)

arm64_libraries=(libpcre2-dev:libpcre2-8.a libutf8proc-dev:libutf8proc.a)

# Installs those of the named packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian; assuming the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  if ((${#missing[@]} == 0)); then
    return
  fi
  if ((EUID != 0)); then
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Puts the static arm64 library of each PACKAGE:FILE where a cross build finds it. Their headers are
# the host's. Installing PACKAGE:arm64 would do too, but that also upgrades the host's C library.
install_arm64_libraries() {
  local folder=lib/aarch64-linux-gnu entry scratch="" as_root=()
  if ((EUID != 0)); then
    as_root=(sudo)
  fi
  for entry in "$@"; do
    local package=${entry%:*} file=${entry#*:}
    if [[ -e /usr/$folder/$file || -e /usr/local/$folder/$file ]]; then
      continue
    fi
    echo "Installing $file for arm64" >&2
    if [[ -z $scratch ]]; then
      scratch=$(mktemp -d)
      mkdir "$scratch/partial"
      local apt=(apt-get -qq -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State::Lists="$scratch" -o Dir::Cache="$scratch")
      "${apt[@]}" update
    fi
    (cd "$scratch" && "${apt[@]}" download "$package:arm64" && dpkg-deb -x "$package"_*.deb .)
    "${as_root[@]}" install -D -m 644 -t /usr/local/$folder "$scratch/usr/$folder/$file"
  done
  if [[ -n $scratch ]]; then
    rm -r "$scratch"
  fi
}
