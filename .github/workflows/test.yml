name: Test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: sh .github/scripts/free-runner-disk.sh
      # The tests make their own Debian base where Docker Hub refuses the pull.
      - run: sudo apt-get update -qq && sudo apt-get install -qq debian-archive-keyring
      # Ubuntu 24.04's AppArmor forbids the user namespaces that the tests need.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
