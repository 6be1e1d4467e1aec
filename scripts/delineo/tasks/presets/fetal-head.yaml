extends: gvf-net
compact:
  recipe:
    classes: [head, standard_plane]
    region_classes: [standard_plane]
    preprocessing: {grid: [160, 192], close_grid: 160, close_fill: 0.5, close_below: 48}
    snake: {alpha: 0.3}
    min_area: 200
  epochs: 60
  patch: [160, 192]
  balance_sizes: true
  far_share: 0.88
  augmentation: {rotate: 25, zoom: 0.28, paint: {text: 0.25, shadow: 0.3, erase: 0.005}}
paper:
  recipe:
    preprocessing: {grid: [540, 800]}
  patch: [540, 800]
