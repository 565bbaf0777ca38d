# Hosted runners build each retarget row and push it as unverified. A runner with a Blackwell card
# pulls that very image, and publishes it if that card can verify it. docs/maintaining/releasing.md says more.
# No pull request can start it, because it runs on a machine of your own.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency: release

jobs:
  rows:
    runs-on: ubuntu-24.04
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
      - run: make setup
      # The other strategies need more disk or memory than a hosted runner has.
      - id: list
        run: |
          names=$(.venv/bin/tf-blackwell list --json | jq -c 'map(select(.strategy == "retarget").name)')
          echo "names=$names" >>"$GITHUB_OUTPUT"

  build:
    needs: rows
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    strategy:
      fail-fast: false
      matrix:
        name: ${{ fromJSON(needs.rows.outputs.names) }}
    env:
      NAME: ${{ matrix.name }}
    steps:
      - uses: actions/checkout@v4
      - run: sh .github/scripts/free-runner-disk.sh
      - run: make setup
      - run: .venv/bin/tf-blackwell build "$NAME"
      - run: make clean && .venv/bin/tf-blackwell wheel "$NAME" --python all -o dist
      - name: Make room for the SBOM's copy of the image
        run: rm -rf ~/.cache/tf-blackwell
      - uses: ./.github/actions/registry
      - run: |
          .venv/bin/tf-blackwell publish "tf-blackwell:$NAME" --allow-unverified \
            --registry "ghcr.io/${GITHUB_REPOSITORY,,}" >reference
      - uses: actions/upload-artifact@v4
        with:
          name: reference-${{ matrix.name }}
          path: reference
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.name }}
          path: dist/*.whl
          compression-level: 0
          retention-days: 7

  verify:
    needs: [rows, build]
    runs-on: [self-hosted, linux, blackwell]
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    strategy:
      fail-fast: false
      max-parallel: 1
      matrix:
        name: ${{ fromJSON(needs.rows.outputs.names) }}
    steps:
      - uses: actions/checkout@v4
      - run: make setup
      - uses: ./.github/actions/registry
      - uses: actions/download-artifact@v4
        with:
          name: reference-${{ matrix.name }}
      - run: docker pull "$(cat reference)"
      # The file is empty for a row that needs another card or a newer driver.
      - id: publish
        run: |
          .venv/bin/tf-blackwell publish "$(cat reference)" --verify --summary "$GITHUB_STEP_SUMMARY" \
            --registry "ghcr.io/${GITHUB_REPOSITORY,,}" >published
      - uses: actions/upload-artifact@v4
        with:
          name: published-${{ matrix.name }}
          path: published
      - if: always()
        run: docker image rm --force "$(docker image inspect --format '{{.Id}}' "$(cat reference)")"

  wheels:
    needs: verify
    if: startsWith(github.ref, 'refs/tags/')
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
      pages: write
    environment: github-pages
    steps:
      - uses: actions/checkout@v4
      - run: sh .github/scripts/free-runner-disk.sh
      - run: make setup
      - id: pages
        uses: actions/configure-pages@v5
      # Flavors of one row share a wheel, so each is unpacked into a folder of its own first.
      - uses: actions/download-artifact@v4
        with:
          pattern: "{wheel,published}-*"
      # A wheel has no tag to say that it is unverified, so only a verified row's is released.
      # The wheels are too large for Pages, so the index there links to the release's files.
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          INDEX_URL: ${{ steps.pages.outputs.base_url }}
        run: |
          mkdir dist
          for folder in wheel-*; do
            name=${folder#wheel-}
            if [ -s "published-$name/published" ]; then
              mv "$folder"/*.whl dist/
            else
              echo "- $name is unverified, so its wheel is left out." >>"$GITHUB_STEP_SUMMARY"
            fi
          done
          if [ -z "$(ls dist)" ]; then
            echo "error: the runner verified no row, so there is no wheel to release" >&2
            exit 1
          fi
          # The index keeps its links to earlier releases. Only the first finds no page.
          mkdir dist/tensorflow
          status=$(curl -sSL -o dist/tensorflow/index.html -w '%{http_code}' "$INDEX_URL/tensorflow/")
          case $status in
            200) ;;
            404) rm -f dist/tensorflow/index.html ;;
            *) echo "error: the published index answers $status" >&2; exit 1 ;;
          esac
          .venv/bin/tf-blackwell index dist \
            --wheels-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --generate-notes
          gh release upload "$GITHUB_REF_NAME" dist/*.whl dist/*.whl.metadata --clobber
          rm dist/*.whl dist/*.whl.metadata
      - uses: actions/upload-pages-artifact@v3
        with:
          path: dist
      - uses: actions/deploy-pages@v4

  pypi:
    needs: wheels
    runs-on: ubuntu-24.04
    # PyPI trusts this workflow and environment, so no token is stored.
    environment: pypi
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make setup
      - run: |
          version=$(.venv/bin/tf-blackwell --version)
          if [ "v${version##* }" != "$GITHUB_REF_NAME" ]; then
            echo "error: the tag is $GITHUB_REF_NAME, and this is $version" >&2
            exit 1
          fi
          .venv/bin/uv build --out-dir tool
          .venv/bin/uv publish --trusted-publishing always tool/*
