# Releases one controller from a tag `<controller>/vX.Y.Z`.
# The repository variable IMAGE_REPOSITORY says where to, such as `registry.example.com/quintet`.
name: Release

on:
  push:
    tags: ["*/v*"]

permissions:
  contents: read

env:
  REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
  REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}

jobs:
  describe:
    runs-on: ubuntu-24.04
    outputs:
      controller: ${{ steps.tag.outputs.controller }}
      version: ${{ steps.tag.outputs.version }}
    steps:
      - run: ': "${REPOSITORY:?set the repository variable IMAGE_REPOSITORY}"'
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: tag
        run: cargo xtask release describe "$GITHUB_REF_NAME" >> "$GITHUB_OUTPUT"

  image:
    needs: describe
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      CONTROLLER: ${{ needs.describe.outputs.controller }}
      TAG: ${{ needs.describe.outputs.version }}-${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: docker login "${REPOSITORY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$TOKEN"
        env:
          TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
      - run: |
          docker buildx create --use
          docker buildx build --file deploy/Dockerfile --build-arg CONTROLLER --provenance=mode=max \
            --tag "$REPOSITORY/$CONTROLLER:$TAG" --push .

  publish:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
      packages: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: sigstore/cosign-installer@dc72c7d5c4d10cd6bcb8cf6e3fd625a9e5e537da # v3.7.0
      - uses: anchore/sbom-action/download-syft@66cbf4bc1f1c0d2edc94016e65bc221b6bb0ad6c # v0.24.3
      # Helm and cosign use Docker's login too.
      - run: docker login "${REPOSITORY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$TOKEN"
        env:
          TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
      - run: cargo xtask release publish "$GITHUB_REF_NAME" --repository "$REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
