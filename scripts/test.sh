# shellcheck shell=bash disable=SC2154
# The kinds of `./dev test`. Sourced by dev, whose functions and settings it uses.

can_boot_guest() {
  [[ $(uname -m) == x86_64 ]] && grep -qx ID=debian /etc/os-release
}

# test_rdma FOLDER [PYTEST_FLAG...]. Where the guest cannot boot, the tests report themselves as skipped.
test_rdma() {
  local guest=()
  if can_boot_guest; then
    need_packages "${guest_packages[@]}"
    need_package_list linux-image-amd64
    guest=(scripts/softroce-vm)
  fi
  GW_TEST_BUILD=$1 SOFTROCE_VM_TIMEOUT=${SOFTROCE_VM_TIMEOUT:-3000} SOFTROCE_VM_MEMORY=${SOFTROCE_VM_MEMORY:-4G} \
    "${guest[@]}" "$cache/torch/bin/python" -m pytest tests/rdma "${@:2}"
}

# test_spark [PYTEST_FLAG...]
test_spark() {
  local venv
  need_packages "${spark_packages[@]}"
  for venv in spark spark3; do
    need_venv $venv
    check "Tests with scripts/requirements-$venv.txt" \
      scripts/without-adapters env GW_TEST_LONG=1 "$cache/$venv/bin/python" -m pytest tests/spark "$@"
  done
}

# test_fuzz [SECONDS [TARGET...]]
test_fuzz() {
  need_packages "${fuzz_packages[@]}"
  CXX=clang++-22 LDFLAGS=-fuse-ld=lld configure build-fuzz -DCMAKE_BUILD_TYPE=RelWithDebInfo \
    "-DCMAKE_CXX_FLAGS_RELWITHDEBINFO=-O1 -g1 -ffunction-sections -fdata-sections -D_GLIBCXX_ASSERTIONS" \
    -DGRADWIRE_SANITIZE=fuzzer-no-link,address,undefined -DGRADWIRE_BUILD_TESTS=ON \
    -DGRADWIRE_{BUILD_TOOLS,CUDA,WARNINGS_AS_ERRORS}=OFF
  compile build-fuzz fuzz
  check Fuzzing python3 tests/fuzz/campaign.py build-fuzz "$@"
}

# test_units FOLDER
test_units() {
  check "Unit tests of $1" scripts/without-adapters \
    ctest --test-dir "$1" --parallel "$jobs" --output-on-failure --no-tests=error
}

# test_build FOLDER
test_build() {
  compile "$1"
  test_units "$1"
  check "Process and Python tests of $1" scripts/without-adapters \
    env GW_TEST_BUILD="$1" "$cache/torch/bin/python" -m pytest --numprocesses=2 --dist=loadfile
  check "RDMA tests of $1" test_rdma "$1"
}

test_clang() {
  local libraries=$cache/conda-forge
  need_packages "${clang_packages[@]}"
  need_conda_forge
  # As an activated environment does, since its libraries need its own libstdc++.
  local -x LDFLAGS="-L$libraries/lib -Wl,-rpath,$libraries/lib"
  configure build-clang -DCMAKE_CXX_COMPILER=clang++-22 "-DCMAKE_PREFIX_PATH=$libraries" \
    -DGRADWIRE_BUILD_TESTS=ON -DGRADWIRE_CUDA=OFF -DGRADWIRE_WARNINGS_AS_ERRORS=ON
  compile build-clang
  test_units build-clang
  check "Process tests of build-clang" scripts/without-adapters env GW_TEST_BUILD=build-clang GW_TEST_LONG=1 \
    "$cache/torch/bin/python" -m pytest tests/process/test_{package,train,train_reproducible,ucx}.py
}

# test_sanitized FOLDER SANITIZERS. With -O1 and line tables, it compiles sooner and its reports name lines.
test_sanitized() {
  configure "$1" -DCMAKE_BUILD_TYPE=RelWithDebInfo "-DCMAKE_CXX_FLAGS_RELWITHDEBINFO=-O1 -g1" \
    "-DGRADWIRE_SANITIZE=$2" -DGRADWIRE_BUILD_TESTS=ON
  test_build "$1"
}

# GCC 12's sanitizers misjudge the size of a loaded module's thread-local memory at some addresses, and then crash.
readonly no_tls_guess=intercept_tls_get_addr=0

test_asan() {
  ASAN_OPTIONS="$no_tls_guess ${ASAN_OPTIONS:-}" test_sanitized build-asan address,undefined
}

test_tsan() {
  # UCX's memory hooks crash ThreadSanitizer when a thread ends.
  UCX_MEM_EVENTS=n TSAN_OPTIONS="$no_tls_guess suppressions='$PWD/tests/tsan.supp' ${TSAN_OPTIONS:-}" \
    test_sanitized build-tsan thread
}

# test_soak [MINUTES]
test_soak() {
  configure_with_tests
  compile build soak_member gradwire_modules
  check "The soak" scripts/without-adapters env GW_TEST_LONG=1 GW_TEST_SOAK_MINUTES="${1:-30}" \
    "$cache/torch/bin/python" -m pytest tests/soak -m long -s
}

test_long() {
  need_packages "${launcher_packages[@]}"
  if can_boot_guest; then need_packages "${guest_packages[@]}"; fi # for the manual's commands, which run earlier
  need_kubernetes
  prepare_index
  need_hdfs
  configure_with_tests
  GW_TEST_LONG=1 test_build build
}

run_test() {
  case $#:${1:-} in
    0: | 1:--long | 1:--asan | 1:--tsan | 1:--clang | 1:--all | [12]:--soak | *:--rdma | *:--spark | *:--fuzz) ;;
    *) misuse ;;
  esac
  need_packages "${build_packages[@]}" "${python_packages[@]}" "${test_build_packages[@]}" "${test_run_packages[@]}"
  if [[ ${1:-} != --fuzz ]]; then
    need_venv package
    need_venv torch
  fi
  case ${1:-} in
    "")
      configure_with_tests
      test_build build
      ;;
    --rdma)
      configure_with_tests
      compile build
      check "RDMA tests of build" test_rdma build "${@:2}"
      ;;
    --spark)
      run_python
      test_spark "${@:2}"
      ;;
    --all)
      test_long
      test_spark
      test_fuzz 10
      test_asan
      test_tsan
      ;;
    *) "test_${1#--}" "${@:2}" ;;
  esac
  conclude
}
