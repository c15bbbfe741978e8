config: [state_umaze_wgcsl.yaml, paper/vision.yaml]
# The paper lists this run under both 20,000 and 45,000 updates.
trainer:
  max_steps: 45000
