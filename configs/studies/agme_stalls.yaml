title: The published rule and the default one, with imperfect sensors
command: explore
configs: ["configs/agme/{scenario}_state.yaml"]
settings:
  rollouts: 0
grid:
  sensor:
    clean:
    noise of 0.005: {scenario.sensor_noise: 0.005}
    one glitch in 200: {scenario.glitch_rate: 0.005}
  rule:
    published: {search.faithful: true}
    default:
  scenario: [arm, push, colour]
seeds: [0, 1, 2, 3, 4]
