# Temporal's dynamic configuration: the embedded stack's tuning, which shortens each step's wait.
history.transferProcessorMaxPollRPS:
  - value: 2000
system.enableActivityEagerExecution:
  - value: true
# How long a job stands still if its worker dies between two steps.
history.defaultWorkflowTaskTimeout:
  - value: 6s
