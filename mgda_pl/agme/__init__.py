"""Discovering which goals a simulator can reach: AGME (Cartoni and Baldassarre 2018), and its baselines."""
