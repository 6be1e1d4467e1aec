# The classes, the channels, the grid, the patch and the smallest object come from the data.
extends: gvf-net
compact:
  recipe:
    classes: [object]
    preprocessing: {grid: [256, 256]}
    snake: {alpha: 0.02, points: 200, softness: 1.0, max_steps: 150, tolerance: 0.05}
    check_kind: false
  epochs: 40
  samples: 400
  patch: [160, 160]
  gvf_steps: 12
  field_weight: 10.0
  dice_by_patch: true
  augmentation: {rotate: 25, zoom: 0.2}
