config: [state_medium_smore.yaml, paper/vision.yaml]
