"""Support for the `gitleaks` and `semgrep` verifiers."""
