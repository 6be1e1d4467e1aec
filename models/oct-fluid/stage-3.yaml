epochs: 8
samples: 400
validation_interval: 8
batch_size: 8
patch: [192, 160]
learning_rate: 0.0015
weight_decay: 0.05
set_weights: {Duke-DME: 5, OCT-fluid: 3, DRUSEN: 0.6, 'NO': 1.5, DME: 1.5, CNV: 0.6, AMD: 0.6, ERM: 0.4, VID: 0.3, RAO: 0.2,
  NORMAL: 1.2, RVO: 0.5}
self_training:
  threshold: 0.5
  classes: [fluid]
augmentation:
  rotate: 15
  zoom: 0.35
  stretch: 0.5
  gamma: 0.5
  paint: {cysts: 0.25, pockets: 0.25, shadow: 0.2, light: 0.2, speckle: 0.3, text: 0.1, low_resolution: 0.15, jpeg: 0.25}
seed: 1
subclass_weight: 0.2
