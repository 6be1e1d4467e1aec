extends: gvf-net
compact:
  recipe:
    classes: [disc, cup, fovea]
    region_classes: [fovea]
    network: {in_channels: 3}
    preprocessing: {grid: [192, 192], close_grid: 128, close_fill: 0.55, channel: rgb}
    min_area: 200
  epochs: 40
  samples: 1024
  batch_size: 16
  patch: [128, 128]
  far_share: 0.4
  decoy_share: 0.04
  augmentation:
    rotate: 180
    flip_vertical: true
    zoom: 0.3
    stretch: 0.35
    gamma: 0.5
    colour: 0.3
    paint: {erase: 0.02, fade: 0.4, choroid: 0.3, atrophy: 0.45, lesions: 0.3, haze: 0.3, light: 0.5, rim: 0.1}
# Milder augmentation, for short trainings.
gentle:
  far_share: 0.3
  augmentation:
    rotate: 30
    zoom: 0.2
    stretch: 0.08
    gamma: 0.35
    paint: {erase: 0.04, lesions: 0.25, fade: 0, choroid: 0, atrophy: 0, haze: 0, rim: 0}
pretrained:
  learning_rate: 0.004
paper:
  recipe:
    preprocessing: {grid: [301, 301]}
    start: circle
  patch: [301, 301]
