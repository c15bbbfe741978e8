config: [state_medium_dwsl.yaml, paper/vision.yaml]
