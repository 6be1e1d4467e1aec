epochs: 19
samples: 200
validation_interval: 19
batch_size: 4
patch: [192, 192]
learning_rate: 0.002
weight_decay: 0.02
region_loss: bce+dice
set_weights: {HRF-AV: 2, DRIVE: 1.3, CHASE_DB1: 1.8, LES-AV: 0.8, DR-HAGIS: 0.3, ORVS: 0.3}
augmentation:
  zoom: 0.1
  shift: 0.04
  colour: 0.08
  blur: 0.7
  paint: {lesions: 0.1, light: 0.2, haze: 0, low_resolution: 0.06, jpeg: 0.12}
  stretch: 0.04
  noise: 0.08
seed: 1
self_training: null
recipe:
  preprocessing:
    grid: [768, 768]
