id: security_review
version: 1.0.0
description: Scan a repository for unsafe code and secrets, analyse the findings, and report once a person approves.
# No level may be given tools, a file's content or `workspace.diff`: those hold the secrets.
levels:
  - id: triage
    role: team_lead
    prompt_ref: security_triage
    max_output_tokens: 2048
    on_fail: continue  # It only guides the analysis.

  - id: scan
    kind: aggregator
    # Findings are data for the analysis. A scanner that cannot run is named in a warning.
    fan_out:
      - id: semgrep
        kind: verify
        verifiers: [{name: semgrep, on_fail: continue}]
      - id: gitleaks
        kind: verify
        verifiers: [{name: gitleaks, on_fail: continue}]

  - id: analysis
    role: security
    prompt_ref: security_analysis
    model_constraint:
      allow: ["*:*opus*"]
      fallback: ["paid:*", "free:*"]
      fallback_outside_allow: true

  - id: approval
    kind: human_approval
    prompt_ref: security_approval

  - id: report
    prompt_ref: security_report
    context: false

output:
  report: levels.report.output
  analysis_model: levels.analysis.model
  approval: levels.approval.output
  semgrep: levels.semgrep.output.semgrep
  gitleaks: levels.gitleaks.output.gitleaks
