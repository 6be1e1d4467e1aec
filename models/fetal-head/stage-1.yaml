epochs: 37
samples: 500
validation_interval: 37
recipe:
  snake: {preserve_area: true}
batch_size: 10
learning_rate: 0.002
weight_decay: 0.02
far_share: 0.85
phantoms: 60
set_weights: {phantoms: 0.4, HC18: 3, head: 1.3, brain-other: 2}
augmentation:
  rotate: 25
  zoom: 0.3
  stretch: 0.12
  gamma: 0.45
  paint: {text: 0.3, shadow: 0.3, light: 0.25, speckle: 0.08, low_resolution: 0.04, jpeg: 0.05, erase: 0.005}
self_training: null
