config: [state_umaze_dwsl.yaml, paper/vision.yaml]
