id: reply
version: 1.0.0
levels:
  - {id: say, model_constraint: {cascade: ["acme:small"]}}
scorers: [{name: equals}]
