# A tag vVERSION publishes the image and the archives. docs/development.md says what to set up first.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      image: ${{ steps.check.outputs.image }}
      rust: ${{ steps.check.outputs.rust }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: check
        name: Check the tag and the settings
        env:
          IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
        run: |
          field() { sed -n "s/^$1 = \"\(.*\)\"/\1/p" Cargo.toml; }
          if [ "$GITHUB_REF_NAME" != "v$(field version)" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml has the version $(field version)."
            exit 1
          fi
          echo "image=${IMAGE_REPOSITORY:?set this variable of the repository}:$(field version)" >> "$GITHUB_OUTPUT"
          echo "rust=$(field rust-version)" >> "$GITHUB_OUTPUT"

  checks:
    needs: version
    uses: ./.github/workflows/ci.yml

  build:
    needs: version
    strategy:
      matrix:
        # An older Ubuntu, because a binary needs the glibc that it was built with, or a later one.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      # Becomes the default of `ksync install --image`.
      KSYNC_RELEASED_IMAGE: ${{ needs.version.outputs.image }}
      KSYNC_PINNED_PROGRAMS: "1"
      RUSTUP_TOOLCHAIN: ${{ needs.version.outputs.rust }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo xtask dist
      - if: matrix.os == 'ubuntu-22.04-arm'
        uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false
      - if: runner.os == 'Linux'
        run: cargo xtask image --tag "$KSYNC_RELEASED_IMAGE" --output "target/dist/image-$(uname -m).tar"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/dist/
          if-no-files-found: error

  publish:
    needs: [version, checks, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.version.outputs.image }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      # First, so that no archive names an image that does not exist.
      - name: Push the image for both architectures
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          buildah login --username "$USERNAME" --password-stdin "${IMAGE%%/*}" <<< "$PASSWORD"
          buildah manifest create ksync
          buildah manifest add ksync oci-archive:image-x86_64.tar
          buildah manifest add ksync oci-archive:image-aarch64.tar
          buildah manifest push --all --digestfile digest ksync "docker://$IMAGE"
      - name: Publish the archives
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes "Image: $IMAGE@$(cat digest)" ./*.tar.gz ./*.sha256
