epochs: 65
samples: 200
validation_interval: 65
recipe:
  network:
    in_channels: 3
    widths: [32, 32, 64, 96, 96]
  preprocessing:
    channel: rgb
    grid: [688, 688]
  threshold: 0.5
batch_size: 4
patch: [192, 192]
learning_rate: 0.004
weight_decay: 0.02
region_loss: bce+dice
set_weights: {HRF-AV: 2, DRIVE: 1.5, CHASE_DB1: 1.2, LES-AV: 1.3, DR-HAGIS: 0.6, ORVS: 0.6}
augmentation:
  zoom: 0.22
  shift: 0.1
  colour: 0.12
  blur: 1.0
  paint: {lesions: 0.2, light: 0.3, haze: 0.03, rim: 0.04, low_resolution: 0.12, jpeg: 0.2}
