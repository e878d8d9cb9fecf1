# For completion in an editor, run `cerebrum schema > schema.json` and add the comment
# `yaml-language-server: $schema=schema.json` as the first line.
id: hello
version: 0.1.0
description: Answer a question, then shorten the answer if it is long.

inputs:                       # set with: --input audience="a child"
  type: object
  properties:
    audience: {type: string, default: a curious beginner}

budget: {max_cost_usd: 0.50}

levels:
  - id: draft
    prompt_ref: hello         # prompts/hello.md
    max_output_tokens: 2048

  - id: shorten
    prompt: |
      {{ levels.draft.output }}

      Say that again in one sentence.
    max_output_tokens: 2048

edges:                        # the first true one is taken
  - {from: draft, to: shorten, when: "len(output) > 400"}
  - {from: draft, to: end}
