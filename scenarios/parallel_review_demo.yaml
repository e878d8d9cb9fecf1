id: parallel_review_demo
version: 1.0.0
description: Three reviewers read a text at once, and a last level sums up what they found.
levels:
  - id: reviews
    kind: aggregator
    fan_out:
      - &reviewer
        id: correctness
        system: You review for correctness. Look for errors of fact or logic.
        prompt: |
          {{ prompt }}

          Review the text above in at most three sentences.
        max_output_tokens: 2048
      - <<: *reviewer
        id: clarity
        system: You review for clarity. Look for what a reader could misunderstand.
      - <<: *reviewer
        id: risk
        system: You review for risk. Look for what could go wrong in practice.
    fan_in: {aggregator: list}

  - id: summary
    # A reviewer that failed leaves an error object where its text would be.
    prompt: |
      {% for review in levels.reviews.output -%}
      Review {{ loop.index }}: {{ review if review is string else "(this reviewer failed)" }}

      {% endfor -%}
      Sum up these reviews in at most three sentences, the most serious point first.
    max_output_tokens: 2048
