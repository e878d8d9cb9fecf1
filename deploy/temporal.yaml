# Temporal's dynamic configuration: the embedded stack's tuning, which shortens each step's wait.
history.transferProcessorMaxPollRPS:
  - value: 2000
system.enableActivityEagerExecution:
  - value: true
