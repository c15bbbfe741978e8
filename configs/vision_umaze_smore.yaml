config: [state_umaze_smore.yaml, paper/vision.yaml]
