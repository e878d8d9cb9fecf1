id: listing
version: 1.0.0
levels:
  - {id: stock, kind: tool, tool: read_table, args: {file: "{{ files[0] }}", types: {price: number}}}
  - id: each
    kind: aggregator
    for_each: levels.stock.output
    fan_out:
      - {id: describe, attach: "files[1]", prompt: "Describe {{ item.name }} at {{ item.price }}."}
