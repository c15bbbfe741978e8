config: arm_state.yaml
scenario:
  outcome: camera
