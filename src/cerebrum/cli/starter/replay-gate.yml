# Replays the golden fixtures, with no key and at no cost, and posts the score diff.
name: Replay gate

on:
  pull_request:
    paths: [__PATHS__, .github/workflows/replay-gate.yml]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: replay-gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  replay:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install Cerebrum
        env:
          PACKAGE: __PACKAGE__
        run: |
          if [ -z "$PACKAGE" ]; then
            echo "::error::Set the repository variable CEREBRUM_PACKAGE to Cerebrum's git URL, as git+https://HOST/PATH@COMMIT, or to a wheel."
            exit 1
          fi
          python -m pip install "$PACKAGE"
      - name: Let the sandbox make its namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Replay
        env:
          SCENARIOS: __FOLDER__
        run: cerebrum eval "$SCENARIOS" --markdown "$RUNNER_TEMP/replay.md"
      - name: Post the score diff
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          report="$RUNNER_TEMP/replay.md"
          [ -f "$report" ] || echo "## Replay gate: it could not run. See its log." > "$report"
          cat "$report" >> "$GITHUB_STEP_SUMMARY"
          # The token of a pull request from a fork cannot write.
          gh pr comment "$NUMBER" --body-file "$report" --edit-last --create-if-none ||
            echo "::warning::Could not comment. The score diff is in this run's summary."
