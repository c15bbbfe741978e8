config: [state_umaze_gofar.yaml, paper/vision.yaml]
