config: colour_state.yaml
scenario:
  outcome: camera
