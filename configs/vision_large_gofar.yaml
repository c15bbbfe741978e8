config: [state_large_gofar.yaml, paper/vision.yaml]
