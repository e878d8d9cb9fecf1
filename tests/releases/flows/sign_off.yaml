id: sign_off
version: 1.0.0
levels:
  - {id: ask, kind: human_approval, prompt: "Send it?", metadata: {approver_role: lead}}
