# Measures each night's build, keeps the results on the branch sweeper-history, and fails when `sweeper history` does.
# Put sweeper's repository and commit in place of OWNER/sweeper and COMMIT, in both places.
name: Nightly performance

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

concurrency:
  group: sweeper-history
  queue: max

jobs:
  sweep:
    uses: OWNER/sweeper/.github/workflows/perf.yml@COMMIT
    permissions:
      contents: read
      actions: read
      pull-requests: write
    with:
      candidate: release:nightly
      # The same build every night, so that a slower host is not taken for a slower scheduler.
      baseline: release:v1.0.0
    secrets:
      SWEEPER_HOSTS: ${{ secrets.SWEEPER_HOSTS }}
      SWEEPER_SSH_USER: ${{ secrets.SWEEPER_SSH_USER }}
      SWEEPER_SSH_KEY: ${{ secrets.SWEEPER_SSH_KEY }}
      SWEEPER_KNOWN_HOSTS: ${{ secrets.SWEEPER_KNOWN_HOSTS }}

  history:
    needs: sweep
    # A night that failed belongs in the history too.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        continue-on-error: true
        with:
          name: sweeper-results-${{ github.run_attempt }}
          path: ${{ runner.temp }}/tonight

      - name: Keep tonight's results
        env:
          SWEEP: ${{ needs.sweep.result }}
        run: |
          if git fetch origin sweeper-history; then
            git switch --detach FETCH_HEAD
          else
            git switch --orphan sweeper-history
          fi
          # When only this job is run again, the sweep has not failed, and this attempt has no results.
          if [ "$SWEEP" = success ] && [ ! -e "$RUNNER_TEMP/tonight/results.json" ]; then
            ls -d nights/*-"$GITHUB_RUN_ID"-* && exit
            echo "::error::Tonight's results were not kept. Re-run all jobs."
            exit 1
          fi
          night="nights/$(date -u +%F)-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          mkdir -p "$night"
          cp "$RUNNER_TEMP/tonight/results.json" "$night" ||
            echo "{\"format_version\": 1, \"started\": \"$(date -u +%FT%TZ)\", \"trials\": []}" >"$night/results.json"
          git add "$night"
          git -c user.name=sweeper -c user.email=sweeper@example.invalid commit -m "Add $night"
          git push origin HEAD:refs/heads/sweeper-history

      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install "git+https://github.com/OWNER/sweeper@COMMIT"

      - name: Judge the history
        run: sweeper history nights --fail-on-regression | tee -a "$GITHUB_STEP_SUMMARY"
