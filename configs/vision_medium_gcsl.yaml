config: [state_medium_gcsl.yaml, paper/vision.yaml]
