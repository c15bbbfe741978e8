config: [state_large_dwsl.yaml, paper/vision.yaml]
