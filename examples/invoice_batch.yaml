id: invoice_batch
version: 1.0.0
description: Extract the supplier, number and total from each of a batch of invoices.
inputs:
  type: object
  additionalProperties: false
  required: [invoices]
  properties:
    invoices:
      description: The text of each invoice
      type: array
      minItems: 1
      items: {type: string}
budget: {max_cost_usd: 1}

levels:
  - id: batch
    kind: aggregator
    for_each: inputs.invoices
    max_parallel: 10
    fan_out:
      - id: extract
        context: false                      # the team's knowledge would only add cost here
        prompt: |
          Extract this invoice's fields. Copy each one exactly as it is written.
          If the text is no invoice, give null for "invoice".

          <invoice>{{ item }}</invoice>
        max_output_tokens: 1000
        output_schema:
          type: object
          additionalProperties: false
          required: [invoice]
          properties:
            invoice:
              type: [object, "null"]
              additionalProperties: false
              required: [supplier, number, total]
              properties:
                supplier: {type: string}
                number: {type: string}
                total: {type: string}
        max_retries: 1
        verifiers:
          - {name: quoted, kind: intra}     # plugins/invoices.py
    fan_in:
      aggregator: invoices_and_others       # plugins/invoices.py
      require: all                          # an invoice that is lost would go unpaid
