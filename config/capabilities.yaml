# What Cerebrum can do, and how a request finds it. An edit takes effect at once.
# See docs/routing.md. `cerebrum capabilities` checks this file.
capabilities:
  - id: quick_qa
    description: Answer a short question of general knowledge.
    patterns: ['^(?:quick question|qa)[:,]\s*(?P<prompt>[\s\S]+)']
    anchors:
      - what is the capital of Australia
      - who wrote Pride and Prejudice
      - explain what a hash table is
      - why is the sky blue
      - how many metres are in a mile
      - what does idempotent mean
    target: {kind: scenario, scenario: quick_qa}

  - id: parallel_review_demo
    description: Have three reviewers read a text at once, and sum up what they found.
    patterns: ['^review this(?: text)?:\s*(?P<prompt>[\s\S]+)']
    anchors:
      - review this paragraph
      - give me feedback on my draft
      - critique this announcement before I send it
      - proofread the following text
      - what would reviewers say about this proposal
    target: {kind: scenario, scenario: parallel_review_demo}
