# shellcheck shell=bash
# What the scripts share: installing what is missing, and finding the driver and the toolkit.
# Sourcing it moves to the root of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
root=$PWD
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export target

say() { printf '\n== %s\n' "$*" >&2; }

die() {
  echo "error: $*" >&2
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$root/scripts/${0##*/}"; }

# run_steps "DEFAULT STEPS" [STEP]...: calls step_STEP for each, and then prints what they added to `notes`.
run_steps() {
  local steps step start
  read -ra steps <<<"$1"
  shift
  (($# == 0)) || steps=("$@")
  for step in "${steps[@]}"; do
    case $step in
      -h | --help) usage && exit ;;
      *) declare -F "step_$step" >/dev/null || { usage >&2 && exit 2; } ;;
    esac
  done
  need_rust
  use_quick_profile
  notes=()
  for step in "${steps[@]}"; do
    say "$step"
    start=$SECONDS
    "step_$step"
    notes+=("$step took $((SECONDS - start)) s.")
  done
  say "${0##*/} passed in $SECONDS s"
  printf '%s\n' "${notes[@]}"
}

# on_x_server COMMAND...: one that resets when a test leaves would drop the next test's connection.
on_x_server() {
  need_headless_gl
  need_window
  need_packages xvfb xauth
  env -u WAYLAND_DISPLAY xvfb-run --auto-servernum --server-args '-screen 0 1280x720x24 -noreset' "$@"
}

# Prints the first of its arguments that exists.
first_of() {
  local path
  for path in "$@"; do
    if [[ -e $path ]]; then
      echo "$path"
      return
    fi
  done
  return 1
}

# Installs those of the given Debian packages that are missing.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not a Debian-like system, so install its equivalents of these if a step fails: $*" >&2
    return
  fi
  local package missing=() sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq || echo "Carrying on with the package lists as they are." >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    die "could not install ${missing[*]}"
}

# need_command COMMAND [PACKAGE]
need_command() { command -v "$1" >/dev/null || need_packages "${2:-$1}"; }

need_rust() {
  command -v cargo >/dev/null || die "cargo is missing; install Rust with rustup"
  need_command cc build-essential
}

# need_python_packages NAME REQUIREMENT...: installs them into .toolkit/NAME, and puts that on the path.
need_python_packages() {
  local prefix=$root/.toolkit/$1
  shift
  if [[ ! -e $prefix/installed ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    python3 -m venv "$prefix"
    "$prefix/bin/pip" install -q --no-compile --disable-pip-version-check "$@"
    touch "$prefix/installed"
  fi
  PATH=$prefix/bin:$PATH
}

# Sets NVCC_12 to the nvcc of CUDA 12.1, which needs micromamba, and gcc 12 or older.
need_old_toolkit() {
  local prefix=$root/.toolkit/portable
  export NVCC_12=$prefix/bin/nvcc
  [[ -x $NVCC_12 && -n $(first_of "$prefix"/targets/*/include/curand.h) ]] ||
    micromamba create -y -q -p "$prefix" -c conda-forge \
      cuda-version=12.1 cuda-nvcc-impl cuda-nvcc-tools cuda-cudart-dev cuda-cccl libcurand-dev >&2
}

# Sets NVCC_NEWEST to the newest nvcc on PyPI. Delete .toolkit/newest to look for a newer one.
need_newest_toolkit() {
  local prefix=$root/.toolkit/newest
  export NVCC_NEWEST
  if [[ ! -e $prefix/installed ]]; then
    python3 -m pip --version >/dev/null 2>&1 || need_packages python3-pip
    rm -rf "$prefix"
    python3 -m pip install -q --target "$prefix" nvidia-{cuda-nvcc,cuda-runtime,cuda-crt,cuda-cccl,nvvm} >&2
    touch "$prefix/installed"
  fi
  NVCC_NEWEST=$(first_of "$prefix"/nvidia/cu*/bin/nvcc) || die "NVIDIA's packages have no nvcc in $prefix"
}

need_headless_gl() { need_packages libegl1 libegl-mesa0 libgl1-mesa-dri; }

need_window() {
  need_packages libgl1 libglx-mesa0 libx11-xcb1 libxcursor1 libxi6 libxkbcommon-x11-0 libwayland-client0 libwayland-egl1
}

# Prints the path of the NVIDIA driver's CUDA library.
find_driver() {
  local folders cached
  IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}"
  cached=$(PATH=$PATH:/sbin:/usr/sbin ldconfig -p | awk '$1 == "libcuda.so.1" && $2 ~ /64/ && !found++ { print $NF }')
  first_of "${folders[@]/%//libcuda.so.1}" "$cached"
}

# Succeeds if CUDA programs can run here, and otherwise sets `no_gpu` to the reason.
has_gpu() {
  export no_gpu=
  if ! find_driver >/dev/null; then
    no_gpu="the NVIDIA driver's libcuda.so.1 is not installed"
  elif [[ ! -e /dev/nvidiactl && ! -e /dev/dxg ]] && ! nvidia-smi -L >/dev/null 2>&1; then
    no_gpu="the NVIDIA driver sees no GPU"
  fi
  [[ -z $no_gpu ]]
}

install_toolkit() {
  local prefix=$root/.toolkit/cuda wheels=$root/.toolkit/wheels
  rm -rf "$prefix" "$wheels"
  if command -v micromamba >/dev/null; then
    say "Installing nvcc from conda-forge into .toolkit"
    micromamba create -y -q -p "$prefix" -c conda-forge \
      cuda-version=13.0 cuda-nvcc-impl cuda-nvcc-tools cuda-cudart-dev cuda-driver-dev cuda-nvrtc libcurand-dev >&2
  else
    say "Installing nvcc from NVIDIA's PyPI packages into .toolkit"
    python3 -m pip --version >/dev/null 2>&1 || need_packages python3-pip
    python3 -m pip install -q --target "$wheels" nvidia-{cuda-nvcc,cuda-runtime,cuda-crt,cuda-cccl,cuda-nvrtc,nvvm}'==13.0.*' \
      'nvidia-curand==10.4.0.*' >&2
    mv "$wheels/nvidia/cu13" "$prefix"
    rm -rf "$wheels"
  fi
}

# Makes nvcc and the `cust` feature work, with the toolkit that NVCC names or else one in .toolkit. Sets `libcuda` to the
# library to link against: the toolkit's stub, else the driver's own, else nothing, and then the feature can only be checked.
need_toolkit() {
  need_command g++
  if [[ ${NVCC:-none} == none ]]; then
    NVCC=$root/.toolkit/cuda/bin/nvcc
    [[ -x $NVCC ]] || install_toolkit
  fi
  NVCC=$(command -v "$NVCC") || die "NVCC is not a program"
  export NVCC
  local home link=$root/.toolkit/link
  home=$(dirname "$(dirname "$(realpath "$NVCC")")")
  export CUDA_LIBRARY_PATH=$home
  if libcuda=$(first_of "$home"/{targets/x86_64-linux/lib,lib64}/stubs/libcuda.so); then
    return
  fi

  # cust's build script knows only those two layouts, and panics unless one of its roots has a lib64.
  libcuda=$(first_of "$home"/lib/*/stubs/libcuda.so || find_driver || true)
  mkdir -p "$link/lib64"
  rm -f "$link/lib64/libcuda.so"
  [[ -z $libcuda ]] || ln -s "$libcuda" "$link/lib64/libcuda.so"
  CUDA_LIBRARY_PATH+=:$link
}

# Turns off optimisation, debug information and incremental state in later builds. For builds that are run once, each
# of those costs more time than it saves. Steps that use the same profile also share their compiled dependencies.
use_quick_profile() {
  export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=${CARGO_INCREMENTAL:-0}
}

# Sets `build` to the one choice of packages and features that every step which runs something shares.
choose_build() {
  need_headless_gl
  need_toolkit
  # Where the CPU runs the PTX of cugl's built-in kernels, this puts them under the sanitizer too.
  export CUGL_CHECK_BUILT_INS=1
  # shellcheck disable=SC2034 # The caller uses it.
  build=(--locked --workspace --exclude egui-viewer --features "cudarc,dlpack,viewer${libcuda:+,cust}")
}

# collect DIR CARGO_ARGS: builds for release, and puts the executables and C libraries that cargo reports into DIR.
collect() {
  local folder=$1 name path
  shift
  need_command jq
  mkdir -p "$folder/examples"
  cargo "$@" --locked --release --all-features --message-format json-render-diagnostics |
    jq -r 'if .executable then
        {lib: "unit", example: "examples/\(.target.name)"}[.target.kind[0]] // .target.name, .executable
      elif .target.kind == ["example"] and .filenames then "lib\(.target.name).so", .filenames[0] else empty end' |
    while read -r name && read -r path; do
      strip -o "$folder/$name" "$path"
    done
}
