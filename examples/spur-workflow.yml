# For ROCm/spur, as .github/workflows/perf.yml. Put sweeper's repository and commit in place of OWNER/sweeper and COMMIT.
name: Performance

on:
  workflow_dispatch:
    inputs:
      pr:
        description: The PR to compare with nightly
        required: true
      tiers:
        description: Job counts
        default: "100,1000"

permissions:
  contents: read
  actions: read
  pull-requests: write

jobs:
  sweep:
    uses: OWNER/sweeper/.github/workflows/perf.yml@COMMIT
    with:
      pr: ${{ inputs.pr }}
      tiers: ${{ inputs.tiers }}
      artifact: release-binaries
      asset: spur-nightly-*-linux-amd64.tar.gz
      # With several hosts, name a `config` that has `allow_unauthenticated = true`. See docs/spur.md.
    secrets:
      SWEEPER_HOSTS: ${{ secrets.SWEEPER_HOSTS }}
      SWEEPER_SSH_USER: ${{ secrets.SWEEPER_SSH_USER }}
      SWEEPER_SSH_KEY: ${{ secrets.SWEEPER_SSH_KEY }}
      SWEEPER_KNOWN_HOSTS: ${{ secrets.SWEEPER_KNOWN_HOSTS }}
