config: push_state.yaml
scenario:
  outcome: camera
