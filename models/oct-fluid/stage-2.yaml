epochs: 24
samples: 400
validation_interval: 24
batch_size: 8
patch: [192, 160]
learning_rate: 0.0025
weight_decay: 0.05
set_weights: {Duke-DME: 5, OCT-fluid: 3, DRUSEN: 0.8, 'NO': 1.5, DME: 1, CNV: 0.4, AMD: 0.4, ERM: 0.3, VID: 0.3, RAO: 0.2,
  NORMAL: 1.2, RVO: 0.5}
self_training:
  threshold: 0.5
  classes: [fluid]
augmentation:
  rotate: 15
  zoom: 0.35
  stretch: 0.5
  gamma: 0.5
  paint: {cysts: 0.2, pockets: 0.3, shadow: 0.2, light: 0.2, speckle: 0.3, text: 0.1, low_resolution: 0.15, jpeg: 0.25}
