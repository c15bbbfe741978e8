config: [state_medium_gofar.yaml, paper/vision.yaml]
