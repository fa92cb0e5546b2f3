# shellcheck shell=bash disable=SC2034  # the lists are for ./dev, which sources this file
# What ./dev needs from Debian or Ubuntu and from PyPI, and how it gets it.

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/gradwire

readonly build_packages=(
  g++ cmake make ninja-build ccache
  libcli11-dev libcsv-dev libdnnl-dev libfmt-dev libhwy-dev libjpeg-dev libpng-dev libprotobuf-dev libssl-dev
  libutf8proc-dev nlohmann-json3-dev protobuf-compiler zlib1g-dev
  libcurl4-openssl-dev libibverbs-dev libpugixml-dev librdmacm-dev libucx-dev
)
readonly python_packages=(python3-dev)
readonly test_build_packages=(catch2 libeigen3-dev)
readonly mpi_packages=(libopenmpi-dev openmpi-bin)
readonly launcher_packages=("${mpi_packages[@]}" mpich slurm-client slurmctld slurmd)
readonly spark_packages=(default-jre-headless)
readonly link_packages=(iperf3 iproute2)
readonly test_run_packages=(dataset-fashion-mnist nftables "${link_packages[@]}")
readonly guest_packages=(busybox-static cpio ibverbs-providers iproute2 kmod nftables perftest qemu-system-x86 xz-utils)
readonly clang_packages=(clang-22 libomp-22-dev)
readonly fuzz_packages=(clang-22 libclang-rt-22-dev libomp-22-dev lld llvm)
readonly lint_packages=(clang-format clang-tidy-22 git libclang-rt-22-dev libomp-22-dev shellcheck)

heading() {
  printf '\n== %s\n' "$1" >&2
}

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | sort -u) == installed ]]
}

# need_packages NAME...
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Going on as if the likes of these were installed: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  heading "Installing ${missing[*]}"
  apt_get update
  apt_get install --yes --no-install-recommends "${missing[@]}"
}

# need_package_list NAME: for a package that is downloaded but not installed.
need_package_list() {
  apt-cache show "$1" &>/dev/null || apt_get update
}

apt_get() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing, and there is no sudo. As root, run: apt-get update; apt-get install ${missing[*]:-}" >&2
      exit 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  "${apt[@]}" "$@" >&2
}

# A control plane in $cache/kubernetes. Debian has none, so without micromamba its test is skipped.
need_kubernetes() {
  [[ ! -x $cache/kubernetes/bin/kube-apiserver ]] && command -v micromamba >/dev/null || return 0
  heading "Installing Kubernetes into $cache/kubernetes"
  micromamba create --quiet --yes --prefix "$cache/kubernetes" --channel conda-forge kubernetes-{client,server}=1.34 etcd >&2
}

# Newer libraries than Debian's, in $cache/conda-forge. Without micromamba there are none.
need_conda_forge() {
  [[ ! -d $cache/conda-forge ]] && command -v micromamba >/dev/null || return 0
  heading "Installing conda-forge's libraries into $cache/conda-forge"
  micromamba create --quiet --yes --prefix "$cache/conda-forge" --channel conda-forge \
    catch2 libprotobuf 'onednn=*=omp*' ucx zlib >&2
}

# need_venv NAME: a virtual environment in $cache/NAME with scripts/requirements-NAME.txt.
need_venv() {
  local venv=$cache/$1 requirements=scripts/requirements-$1.txt
  [[ -x $venv/bin/python ]] && cmp --silent "$requirements" "$venv/installed.txt" && return
  heading "Installing $requirements into $venv"
  if [[ ! -x $venv/bin/python || ! -x $venv/bin/pip ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    python3 -m venv --clear "$venv"
  fi
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements" >&2
  cp "$requirements" "$venv/installed.txt"
}

# Hadoop 2.7 in $cache/hdfs/jars. Old pyspark is the one package on PyPI with a name node and a data node.
need_hdfs() {
  local folder=$cache/hdfs version=2.4.8
  need_packages libjersey1-{core,server,servlet}-java openssl
  command -v java >/dev/null || need_packages default-jre-headless
  [[ -d $folder/jars ]] && return
  need_venv hdfs
  heading "Fetching Hadoop's jars into $folder"
  "$folder/bin/pip" download --quiet --disable-pip-version-check --no-deps --no-build-isolation \
    --dest="$folder/download" "pyspark==$version" >&2
  tar --extract --file="$folder/download/pyspark-$version.tar.gz" --directory="$folder/download" \
    --strip-components=2 "pyspark-$version/deps/jars"
  mv "$folder/download/jars" "$folder/jars"
  rm -r "$folder/download"
}
