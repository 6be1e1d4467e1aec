epochs: 20
samples: 400
validation_interval: 20
recipe:
  preprocessing:
    grid: [320, 384]
  snake: {preserve_area: true}
  min_area: 12
batch_size: 8
patch: [160, 160]
learning_rate: 0.003
weight_decay: 0.05
set_weights: {Duke-DME: 3, OCT-fluid: 2.2, DRUSEN: 0.5, 'NO': 1.4}
augmentation:
  rotate: 15
  zoom: 0.35
  stretch: 0.5
  gamma: 0.5
  paint: {cysts: 0.4, pockets: 0.2, shadow: 0.2, light: 0.2, speckle: 0.3, text: 0.1, low_resolution: 0.15, jpeg: 0.25}
self_training: null
