# Which models exist, what they can do and what they cost. The repository's docs/guides/models.md explains each field.
# To change it, copy this folder and point CEREBRUM_CONFIG_DIR at the copy.
#
# Prices are USD per million tokens, as of 2026-12-25. Where a price varies by the hour, the
# highest is listed, so that a budget always holds.
# Strengths only put models in order. They are a language model's estimates, not measurements.

providers:
  anthropic:                    # ANTHROPIC_BASE_URL, if set, replaces the address
    api: anthropic
    api_key_env: ANTHROPIC_API_KEY
    default_model: anthropic:claude-sonnet-5-5
    framing_tokens: 512         # a reply schema brings hidden instructions with it
  openai:                       # OPENAI_BASE_URL, if set, replaces the address
    api: openai_responses
    api_key_env: OPENAI_API_KEY
    default_model: openai:gpt-6.1-terra
    framing_tokens: 128
  gemini:
    api: openai_chat
    base_url: https://generativelanguage.googleapis.com/v1beta/openai
    api_key_env: GEMINI_API_KEY
    default_model: gemini:gemini-3.8-flash
    schemas: closed
    call_defaults:              # its word for a call that it did not sign
      extra_content: {google: {thought_signature: skip_thought_signature_validator}}
  deepseek:
    api: openai_chat
    base_url: https://api.deepseek.com
    api_key_env: DEEPSEEK_API_KEY
    default_model: deepseek:deepseek-flash
    framing_tokens: 128
    turn_defaults: {reasoning_content: ""}
    effort_bodies:
      none: {thinking: {type: disabled}}
  zhipu:
    api: openai_chat
    base_url: https://api.z.ai/api/paas/v4
    api_key_env: ZHIPU_API_KEY
    default_model: zhipu:glm-5.3-flash
    effort_bodies:
      none: {thinking: {type: disabled}}
  groq:
    api: openai_chat
    base_url: https://api.groq.com/openai/v1
    api_key_env: GROQ_API_KEY
    default_model: groq:openai/gpt-oss-120b
    max_tokens_field: max_completion_tokens
    schemas: closed
    framing_tokens: 256
  openrouter:
    api: openai_chat
    base_url: https://openrouter.ai/api/v1
    api_key_env: OPENROUTER_API_KEY
    default_model: openrouter:openai/gpt-6-luna
    schemas: closed
    framing_tokens: 512
    effort_bodies:
      none: {reasoning: {effort: none}}
      low: {reasoning: {effort: low}}
      medium: {reasoning: {effort: medium}}
      high: {reasoning: {effort: high}}
  ollama:                       # yours at OLLAMA_HOST; with no key at all, the embedded one
    api: openai_chat
    local: true
    schemas: grammar
    idle_timeout_s: 1800        # the first request installs Ollama, and a CPU reads slowly
    extra_body: {temperature: 0.2}   # its default here is 1, at which small models wander

models:
  # Anthropic. Opus 5.6 and Sonnet 5.6 are left out until their cache prices are known.
  # A workspace may be set to run models only in the US, which costs a tenth more.
  - id: anthropic:claude-fable-5-2
    tier: frontier
    strength: 97
    context_tokens: 1000000
    max_output_tokens: 128000
    price: {input: 8, output: 40, cache_read: 0.2, cache_write: 10, surcharges: {us: 1.1}}
    features: [tools, json_schema, vision, pdf]
    efforts: [low, medium, high, max]
    reasons_by_default: true
    always_reasons: true
    refuses: [temperature, top_p]
  - id: anthropic:claude-opus-5-5
    tier: frontier
    strength: 93
    context_tokens: 1000000
    max_output_tokens: 128000
    price: {input: 4, output: 20, cache_read: 0.2, cache_write: 5, surcharges: {us: 1.1}}
    features: [tools, json_schema, vision, pdf]
    efforts: [low, medium, high, max]
    reasons_by_default: true
    always_reasons: true
    refuses: [temperature, top_p]
  - id: anthropic:claude-opus-4-7
    tier: frontier
    strength: 85
    context_tokens: 1000000
    max_output_tokens: 128000
    price: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25, surcharges: {us: 1.1}}
    features: [tools, json_schema, vision, pdf]
    efforts: [none, low, medium, high, max]
    refuses: [temperature, top_p]
  - id: anthropic:claude-sonnet-5-5
    tier: mid
    strength: 83
    context_tokens: 1000000
    max_output_tokens: 128000
    price: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5, surcharges: {us: 1.1}}
    features: [tools, json_schema, vision, pdf]
    efforts: [low, medium, high, max]
    reasons_by_default: true
    always_reasons: true
    refuses: [temperature, top_p]
  - id: anthropic:claude-haiku-5-5
    tier: cheap
    strength: 66
    context_tokens: 1000000
    max_output_tokens: 128000
    price:
      input: 0.1
      output: 0.5
      cache_read: 0.01
      cache_write: 0.125
      steps: [{above_tokens: 100000, input: 0.5, output: 2.5, cache_read: 0.05, cache_write: 0.625}]
      surcharges: {us: 1.1}
    features: [tools, json_schema, vision, pdf]
    efforts: [none, low, medium, high, max]
    reasons_by_default: true
    refuses: [temperature, top_p]
  - id: anthropic:claude-haiku-4-5
    tier: cheap
    strength: 52
    context_tokens: 200000
    max_output_tokens: 64000
    price: {input: 1, output: 5, cache_read: 0.1, cache_write: 1.25}
    features: [tools, json_schema, vision, pdf]
    refuses: [temperature, top_p]

  # OpenAI
  - id: openai:gpt-6.2-astra
    tier: frontier
    strength: 96
    context_tokens: 1050000
    max_output_tokens: 128000
    price:
      input: 8
      output: 40
      cache_read: 0.4
      cache_write: 10
      steps: [{above_tokens: 272000, input: 16, output: 60, cache_read: 0.8, cache_write: 20}]
    features: [tools, json_schema, vision, pdf]
    efforts: [low, medium, high, max]
    reasons_by_default: true
    always_reasons: true
    refuses: [temperature, top_p, stop]
  - id: openai:gpt-6.2-sol
    tier: mid
    strength: 84
    context_tokens: 1050000
    max_output_tokens: 128000
    price:
      input: 2
      output: 10
      cache_read: 0.1
      cache_write: 2.5
      steps: [{above_tokens: 272000, input: 4, output: 15, cache_read: 0.2, cache_write: 5}]
    features: [tools, json_schema, vision, pdf]
    efforts: [low, medium, high, max]
    reasons_by_default: true
    always_reasons: true
    refuses: [temperature, top_p, stop]
  - id: openai:gpt-6.1-terra
    tier: mid
    strength: 76
    context_tokens: 1050000
    max_output_tokens: 128000
    price:
      input: 1
      output: 5
      cache_read: 0.05
      cache_write: 1.25
      steps: [{above_tokens: 272000, input: 2, output: 7.5, cache_read: 0.1, cache_write: 2.5}]
    features: [tools, json_schema, vision, pdf]
    efforts: [none, low, medium, high, max]
    reasons_by_default: true
    refuses: [temperature, top_p, stop]
  - id: openai:gpt-6-luna
    tier: cheap
    strength: 63
    context_tokens: 1050000
    max_output_tokens: 128000
    price:
      input: 0.1
      output: 0.5
      cache_read: 0.01
      cache_write: 0.125
      steps: [{above_tokens: 272000, input: 0.2, output: 0.75, cache_read: 0.02, cache_write: 0.25}]
    features: [tools, json_schema, vision, pdf]
    efforts: [none, low, medium, high, max]
    reasons_by_default: true
    refuses: [temperature, top_p, stop]
  - id: openai:gpt-5.4-mini
    tier: cheap
    strength: 54
    context_tokens: 400000
    max_output_tokens: 128000
    price: {input: 0.75, output: 4.5, cache_read: 0.075}
    features: [tools, json_schema, vision, pdf]
    efforts: [none, low, medium, high]
    refuses: [temperature, top_p, stop]

  # Gemini. Its models read PDFs, but its OpenAI-compatible endpoint takes no `file` part.
  - id: gemini:gemini-3.8-flash
    tier: mid
    strength: 77
    context_tokens: 1000000
    max_output_tokens: 65536
    price: {input: 0.75, output: 3.75, cache_read: 0.075}
    price_change: {on: "2027-01-01", input: 1.5, output: 7.5, cache_read: 0.15}
    features: [tools, json_schema, vision]
    efforts: [low, medium, high]
    reasons_by_default: true
    always_reasons: true
  - id: gemini:gemini-3.5-flash-lite
    tier: cheap
    strength: 53
    context_tokens: 1000000
    max_output_tokens: 65536
    price: {input: 0.3, output: 2.5, cache_read: 0.03}
    features: [tools, json_schema, vision]
    efforts: [low, medium, high]
    reasons_by_default: true
    always_reasons: true

  # DeepSeek, at peak prices; other hours cost half. The output limits are cautious guesses.
  - id: deepseek:deepseek-v4-pro
    tier: mid
    strength: 75
    context_tokens: 1000000
    max_output_tokens: 65536
    price: {input: 1.32, output: 3.96, cache_read: 0.044}
    features: [tools]
    efforts: [none, low, high, max]
    reasons_by_default: true
  - id: deepseek:deepseek-flash
    tier: cheap
    strength: 62
    context_tokens: 1000000
    max_output_tokens: 65536
    price: {input: 0.3, output: 1.2, cache_read: 0.006}
    features: [tools, vision]
    efforts: [none, low, high, max]
    reasons_by_default: true

  # Zhipu. The free model's quota and output limit are cautious guesses.
  - id: zhipu:glm-5.3
    tier: mid
    strength: 78
    context_tokens: 1000000
    max_output_tokens: 128000
    price: {input: 1.4, output: 4.4, cache_read: 0.26}
    features: [tools]
    efforts: [low, high, max]
    reasons_by_default: true
    always_reasons: true
  - id: zhipu:glm-5.3-flash
    tier: cheap
    strength: 60
    context_tokens: 1000000
    max_output_tokens: 128000
    price: {input: 0.15, output: 0.5, cache_read: 0.03}
    features: [tools, vision]
    efforts: [low, high, max]
    reasons_by_default: true
    always_reasons: true
  - id: zhipu:glm-4.7-flash
    tier: free
    strength: 40
    context_tokens: 200000
    max_output_tokens: 32768
    price: {input: 0, output: 0}
    features: [tools]
    efforts: [none, high]       # its reasoning is only on or off
    effort_bodies: {high: {thinking: {type: enabled}}}
    reasons_by_default: true
    quota: {requests_per_minute: 10}

  # Groq. A key does not tell which plan it is on, so these are the paid prices. On the free plan,
  # set `tier: free`, prices of 0, and
  # `quota: {requests_per_day: 1000, tokens_per_minute: 8000, tokens_per_day: 200000}`.
  - id: groq:openai/gpt-oss-120b
    tier: cheap
    strength: 50
    context_tokens: 131072
    max_output_tokens: 32768
    price: {input: 0.33, output: 0.71, cache_read: 0.17}
    features: [tools, json_schema]
    efforts: [low, medium, high]
    reasons_by_default: true
    always_reasons: true
  - id: groq:openai/gpt-oss-20b
    tier: cheap
    strength: 38
    context_tokens: 131072
    max_output_tokens: 32768
    price: {input: 0.17, output: 0.36, cache_read: 0.09}
    features: [tools, json_schema]
    efforts: [low, medium, high]
    reasons_by_default: true
    always_reasons: true

  # OpenRouter. All its free models share one allowance, of 1,000 a day once you have bought credit.
  - id: openrouter:anthropic/claude-opus-5.5
    tier: frontier
    strength: 92
    context_tokens: 1000000
    max_output_tokens: 128000
    price: {input: 4, output: 20, cache_read: 0.2, cache_write: 5}
    features: [tools, json_schema, vision, pdf]
    efforts: [low, medium, high]
    reasons_by_default: true
    always_reasons: true
    refuses: [temperature, top_p]
  - id: openrouter:anthropic/claude-sonnet-5.5
    tier: mid
    strength: 82
    context_tokens: 1000000
    max_output_tokens: 128000
    price: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}
    features: [tools, json_schema, vision, pdf]
    efforts: [low, medium, high]
    reasons_by_default: true
    always_reasons: true
    refuses: [temperature, top_p]
  - id: openrouter:openai/gpt-6-luna
    tier: cheap
    strength: 61
    context_tokens: 1050000
    max_output_tokens: 128000
    price:
      input: 0.1
      output: 0.5
      cache_read: 0.01
      cache_write: 0.125
      steps: [{above_tokens: 272000, input: 0.2, output: 0.75, cache_read: 0.02, cache_write: 0.25}]
    features: [tools, json_schema, vision, pdf]
    efforts: [none, low, medium, high]
    reasons_by_default: true
    refuses: [temperature, top_p, stop]
  - id: openrouter:google/gemma-4-31b-it:free
    tier: free
    strength: 44
    context_tokens: 262144
    max_output_tokens: 8192
    price: {input: 0, output: 0}
    features: [tools, vision]
    quota: {requests_per_minute: 20, requests_per_day: 50}

  # Local models, downloaded when a job first needs them.
  - id: ollama:qwen2.5-1.5b-instruct
    tier: free
    strength: 15
    context_tokens: 16384
    max_output_tokens: 2048
    price: {input: 0, output: 0}
    features: [tools, json_schema]
    weights:
      huggingface: Qwen/Qwen2.5-1.5B-Instruct-GGUF
      files: [qwen2.5-1.5b-instruct-q4_k_m.gguf]
      # The words about tools are those that Qwen was trained on. Ollama learns how to spot a
      # call from the text that follows `if .ToolCalls`.
      template: &chatml |
        {{ if .Tools }}<|im_start|>system
        {{ if .System }}{{ .System }}

        {{ end }}# Tools

        You may call one or more functions to assist with the user query.

        You are provided with function signatures within <tools></tools> XML tags:
        <tools>
        {{ range .Tools }}{"type": "function", "function": {{ json .Function }}}
        {{ end }}</tools>

        For each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
        <tool_call>
        {"name": <function-name>, "arguments": <args-json-object>}
        </tool_call><|im_end|>
        {{ end }}{{ range .Messages }}{{ if eq .Role "tool" }}<|im_start|>user
        <tool_response>
        {{ .Content }}
        </tool_response><|im_end|>
        {{ else if not (and $.Tools (eq .Role "system")) }}<|im_start|>{{ .Role }}
        {{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
        {"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}
        </tool_call>{{ end }}{{ end }}<|im_end|>
        {{ end }}{{ end }}<|im_start|>assistant
      parameters:
        stop: ["<|im_end|>", "<|im_start|>", "<|endoftext|>"]
  # The stand-by, for when the one above cannot be downloaded. It shows that a flow runs; do not
  # rely on its answers.
  - id: ollama:smollm2-135m-instruct
    tier: free
    strength: 2
    context_tokens: 8192
    max_output_tokens: 1024
    price: {input: 0, output: 0}
    features: [tools, json_schema]
    weights:
      huggingface: HuggingFaceTB/SmolLM2-135M-Instruct
      files:
        - config.json
        - tokenizer.json
        - tokenizer_config.json
        - special_tokens_map.json
        - model.safetensors
      template: *chatml
      parameters:
        stop: ["<|im_end|>", "<|im_start|>", "<|endoftext|>"]
        top_k: 1                # without these two it often wanders off or repeats itself
        repeat_penalty: 1.1

# The one embedder is the default, or the one that EMBEDDING_PROVIDER names. docs/guides/knowledge.md
# explains each field. The similarities of openai and ollama are estimates, not measurements.
embeddings:
  default: local
  providers:
    local:
      api: fastembed
      model: Xenova/all-MiniLM-L6-v2
      dimensions: 384
      similarity: {enough: 0.5, needed: 0.2}
    openai:                     # with no base_url: OPENAI_BASE_URL, or else OpenAI itself
      api: openai
      model: text-embedding-3-small
      dimensions: 1536
      api_key_env: OPENAI_API_KEY
      similarity: {enough: 0.45, needed: 0.2}
    ollama:                     # with no base_url: OLLAMA_HOST
      api: ollama
      model: nomic-embed-text
      dimensions: 768
      similarity: {enough: 0.7, needed: 0.45}
    hash:                       # for tests: it sees shared words, and no meaning
      api: hash
      model: words
      dimensions: 384
      similarity: {enough: 0.8, needed: -1}
