epochs: 44
samples: 600
validation_interval: 44
recipe:
  preprocessing: {close_grid: 128}
  snake: {alpha: 0.3, preserve_area: true}
batch_size: 12
patch: [128, 128]
learning_rate: 0.003
weight_decay: 0.02
far_share: 0.2
decoy_share: 0.03
balance_ratios: true
set_weights: {DRIONS-DB: 2, IDRiD: 2, PALM: 2.2, G1020: 0.7, PAPILA: 0.9, IDRiD-fovea: 1.3}
augmentation:
  stretch: 0.12
  shift: 0.08
  gamma: 0.35
  colour: 0.2
  paint: {erase: 0.02, fade: 0.05, choroid: 0.05, atrophy: 0.05, lesions: 0.2, haze: 0.1, light: 0.4, rim: 0.08, low_resolution: 0.08,
    jpeg: 0.08}
  zoom: 0.22
self_training: null
