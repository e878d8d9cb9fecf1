# A team's flows, model-written, as the entries that scenarios with `anchors` become.
capabilities:
  - id: refund_customer
    description: Refund a customer's order.
    anchors: [refund order 1042, give the customer their money back, issue a refund for this purchase]
    target: &flow {kind: scenario, scenario: quick_qa}
  - id: onboard_employee
    description: Onboard a new employee.
    anchors: [onboard our new hire, set up accounts for a new starter, a new colleague starts on Monday, prepare onboarding for Priya]
    target: *flow
  - id: invoice_check
    description: Checks an invoice against its purchase order.
    anchors: [check this invoice, does this invoice match the PO, verify the supplier's bill]
    target: *flow
  - id: triage_ticket
    description: Support ticket triage
    anchors: [triage this support ticket, which team should handle this complaint, classify this customer issue]
    target: *flow
  - id: weekly_sales_report
    description: Write the weekly sales report.
    anchors: [make the weekly sales report, how did sales go this week, summarise this week's sales]
    target: *flow
  - id: translate_doc
    description: Translate a text into another language.
    anchors: [translate this into French, put this paragraph in German, I need a Spanish version of this]
    target: *flow
  - id: book_travel
    description: Book a business trip.
    anchors: [book a flight to Berlin, I need a hotel for the conference, arrange my trip to the Paris office]
    target: *flow
  - id: release_notes
    description: Draft release notes from merged changes.
    anchors: [write the release notes, draft a changelog for version 2.1, what should we announce for this release]
    target: *flow
  - id: expense_claim
    description: Submit an expense claim.
    anchors: [submit my expenses, claim back this taxi receipt, I want to be reimbursed for lunch]
    target: *flow
  - id: contract_review
    description: Review a contract for risky clauses.
    anchors: [review this contract, are there risky terms in this NDA, look over the vendor agreement]
    target: *flow
