capabilities:
  - id: refund
    description: refund
    anchors: [give them their money back, refund this order, return the payment]
    target: {kind: scenario, scenario: quick_qa}
  - id: invoice
    description: invoice
    anchors: [send the bill again, where is my invoice, a copy of the receipt]
    target: {kind: scenario, scenario: quick_qa}
packs:
  - openapi: desk.yaml
    connection: desk
    overrides: {getTicket: {anchors: [show me the ticket]}}
auto_learn: false
