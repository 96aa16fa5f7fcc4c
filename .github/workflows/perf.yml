# Compares a PR's build with nightly on your hosts. The logic is in sweeper/github/workflow.py.
name: Performance

# Inputs are empty by default, so that only those given override the config file.
on:
  workflow_dispatch:
    inputs:
      pr:
        description: The PR to measure, as NUMBER or NUMBER@COMMIT
        type: string
      candidate:
        description: The build to measure in place of a PR, as in release:nightly
        type: string
      baseline:
        description: The build to compare against, or base for what the PR was merged into (default release:nightly)
        type: string
      tiers:
        description: Job counts (default 100,1000)
        type: string
      scenario:
        description: A built-in scenario, or a file on this repository's default branch (default checkup)
        type: string
      config:
        description: A sweeper.toml on this repository's default branch
        type: string
      budget:
        description: The most time to spend on reaching a verdict, as in 2h (default 15m)
        type: string
      repeat:
        description: Trials a side, in place of a budget
        type: string
      max_repeat:
        description: Most trials a side, for tiers that are still undecided
        type: string
      parallel:
        description: Submitters (default 32)
        type: string
      threshold:
        description: The smallest change that counts, in percent (default 10)
        type: string
      fail_on_regression:
        description: Fail the job if the verdict is regressed
        type: boolean
        default: false
      repository:
        description: The repository with the PR and the builds, as OWNER/NAME, if not this one
        type: string
      ci_workflow:
        description: The workflow that builds a PR (default ci.yml)
        type: string
      artifact:
        description: That workflow's artifact (default the only one)
        type: string
      asset:
        description: The release's asset (default *.tar.gz)
        type: string
      runner:
        description: The runner's label, or a JSON list of labels (default self-hosted)
        type: string
  workflow_call:
    inputs:
      pr:
        description: The PR to measure, as NUMBER or NUMBER@COMMIT
        type: string
      candidate:
        description: The build to measure in place of a PR, as in release:nightly
        type: string
      baseline:
        description: The build to compare against, or base for what the PR was merged into (default release:nightly)
        type: string
      tiers:
        description: Job counts (default 100,1000)
        type: string
      scenario:
        description: A built-in scenario, or a file on this repository's default branch (default checkup)
        type: string
      config:
        description: A sweeper.toml on this repository's default branch
        type: string
      budget:
        description: The most time to spend on reaching a verdict, as in 2h (default 15m)
        type: string
      repeat:
        description: Trials a side, in place of a budget
        type: string
      max_repeat:
        description: Most trials a side, for tiers that are still undecided
        type: string
      parallel:
        description: Submitters (default 32)
        type: string
      threshold:
        description: The smallest change that counts, in percent (default 10)
        type: string
      fail_on_regression:
        description: Fail the job if the verdict is regressed
        type: boolean
        default: false
      repository:
        description: The repository with the PR and the builds, as OWNER/NAME, if not this one
        type: string
      ci_workflow:
        description: The workflow that builds a PR (default ci.yml)
        type: string
      artifact:
        description: That workflow's artifact (default the only one)
        type: string
      asset:
        description: The release's asset (default *.tar.gz)
        type: string
      runner:
        description: The runner's label, or a JSON list of labels (default self-hosted)
        type: string
      sweeper_repository:
        description: The repository that holds sweeper, as OWNER/NAME, if not this workflow's
        type: string
      sweeper_ref:
        description: Its commit or tag, if not this workflow's
        type: string
    outputs:
      artifact_id:
        description: The id of the artifact that holds this call's results
        value: ${{ jobs.sweep.outputs.artifact_id }}
    secrets:
      SWEEPER_HOSTS:
        required: true
      SWEEPER_SSH_USER:
        required: true
      SWEEPER_SSH_KEY:
        required: true
      SWEEPER_KNOWN_HOSTS:
        required: true
      SWEEPER_TOKEN:
        description: For a private sweeper repository, or for the repository input
        required: false

permissions:
  contents: read
  actions: read
  pull-requests: write

jobs:
  sweep:
    runs-on: ${{ startsWith(inputs.runner, '[') && fromJSON(inputs.runner) || inputs.runner || 'self-hosted' }}
    timeout-minutes: 720
    # This repository's sweeps wait their turn. The hosts' lease keeps other repositories' sweeps out.
    concurrency:
      group: sweeper-cluster
      queue: max
    outputs:
      artifact_id: ${{ steps.upload.outputs.artifact-id || steps.upload_later.outputs.artifact-id }}
    env:
      PERF_CONFIG: ${{ inputs.config }}
    steps:
      # The github context describes the caller. Only the job context knows where this file came from.
      - name: Choose sweeper's commit
        id: sweeper
        shell: python3 {0}
        run: |
          import json, os, sys

          job = json.loads(os.environ["JOB"])
          own = job.get("workflow_repository") or ""
          repository, ref = os.environ["REPOSITORY"] or own, os.environ["REF"]
          if own and not ref:
              ref = job.get("workflow_sha") if repository.lower() == own.lower() else "main"
          if not (repository and ref):
              print("::error::this workflow's commit is unknown; update the runner, or give sweeper_repository and sweeper_ref")
              sys.exit(2)
          with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
              print("source=" + json.dumps({"repository": repository, "ref": ref}), file=outputs)
        env:
          JOB: ${{ toJSON(job) }}
          REPOSITORY: ${{ inputs.sweeper_repository }}
          REF: ${{ inputs.sweeper_ref }}

      # The PR is never checked out.
      - uses: actions/checkout@v7
        with:
          repository: ${{ fromJSON(steps.sweeper.outputs.source).repository }}
          ref: ${{ fromJSON(steps.sweeper.outputs.source).ref }}
          token: ${{ secrets.SWEEPER_TOKEN || github.token }}
          persist-credentials: false

      - name: Check out the caller's default branch
        if: inputs.config || contains(inputs.scenario, '.')
        uses: actions/checkout@v7
        with:
          ref: refs/heads/${{ github.event.repository.default_branch }}
          path: caller
          persist-credentials: false

      - name: Install sweeper
        id: install
        run: make .venv/installed

      - name: Measure
        # exec, so that a cancellation's signal reaches sweeper.
        run: exec .venv/bin/python -m sweeper.github.workflow run
        env:
          GITHUB_TOKEN: ${{ inputs.repository && secrets.SWEEPER_TOKEN || github.token }}
          PERF_HOSTS: ${{ secrets.SWEEPER_HOSTS }}
          PERF_SSH_USER: ${{ secrets.SWEEPER_SSH_USER }}
          PERF_SSH_KEY: ${{ secrets.SWEEPER_SSH_KEY }}
          PERF_KNOWN_HOSTS: ${{ secrets.SWEEPER_KNOWN_HOSTS }}
          PERF_OUT: sweeper-results/${{ job.check_run_id }}
          PERF_INPUTS: ${{ toJSON(inputs) }}
          PERF_PR: ${{ inputs.pr }}
          PERF_CANDIDATE: ${{ inputs.candidate }}
          PERF_REPOSITORY: ${{ inputs.repository }}
          PERF_TIERS: ${{ inputs.tiers }}
          PERF_SCENARIO: ${{ inputs.scenario }}
          PERF_BUDGET: ${{ inputs.budget }}
          PERF_PARALLEL: ${{ inputs.parallel }}
          PERF_REPEAT: ${{ inputs.repeat }}
          PERF_MAX_REPEAT: ${{ inputs.max_repeat }}
          PERF_THRESHOLD: ${{ inputs.threshold }}
          PERF_FAIL_ON_REGRESSION: ${{ inputs.fail_on_regression }}
          PERF_BASELINE: ${{ inputs.baseline }}
          PERF_CI_WORKFLOW: ${{ inputs.ci_workflow }}
          PERF_ARTIFACT: ${{ inputs.artifact }}
          PERF_ASSET: ${{ inputs.asset }}

      - name: Upload the results
        id: upload
        if: always()
        continue-on-error: true
        uses: actions/upload-artifact@v7
        with:
          name: sweeper-results-${{ github.run_attempt }}
          path: sweeper-results/${{ job.check_run_id }}
          if-no-files-found: ignore

      # An artifact's name can be used once in a run, so only the run's first call gets the plain one.
      - name: Upload the results of a later call
        id: upload_later
        if: always() && steps.upload.outcome == 'failure'
        uses: actions/upload-artifact@v7
        with:
          name: sweeper-results-${{ github.run_attempt }}-${{ job.check_run_id }}
          path: sweeper-results/${{ job.check_run_id }}

      - name: Clean the hosts
        if: always() && steps.install.outcome == 'success'
        run: .venv/bin/python -m sweeper.github.workflow clean
        env:
          PERF_HOSTS: ${{ secrets.SWEEPER_HOSTS }}
          PERF_SSH_USER: ${{ secrets.SWEEPER_SSH_USER }}
          PERF_SSH_KEY: ${{ secrets.SWEEPER_SSH_KEY }}
          PERF_KNOWN_HOSTS: ${{ secrets.SWEEPER_KNOWN_HOSTS }}
