config: [state_large_gcsl.yaml, paper/vision.yaml]
