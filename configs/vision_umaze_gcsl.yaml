config: [state_umaze_gcsl.yaml, paper/vision.yaml]
