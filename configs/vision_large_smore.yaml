config: [state_large_smore.yaml, paper/vision.yaml]
