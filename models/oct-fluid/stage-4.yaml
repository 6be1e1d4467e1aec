epochs: 5
samples: 400
validation_interval: 5
batch_size: 8
patch: [192, 160]
learning_rate: 0.06
weight_decay: 0
set_weights: {Duke-DME: 4, OCT-fluid: 2.5, DRUSEN: 0.8, 'NO': 1.5, DME: 1.3, CNV: 0.6, AMD: 0.6, ERM: 0.6, VID: 0.6, RAO: 0.3,
  NORMAL: 1.5}
self_training: null
augmentation:
  rotate: 15
  zoom: 0.35
  stretch: 0.5
  gamma: 0.5
  paint: {cysts: 0.3, pockets: 0.25, shadow: 0.2, light: 0.2, speckle: 0.3, text: 0.1, low_resolution: 0.15, jpeg: 0.25}
optimiser: adam
freeze: [encoder, decoder]
seed: 2
subclass_weight: 0.5
