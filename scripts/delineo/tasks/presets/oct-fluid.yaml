extends: gvf-net
compact:
  recipe:
    classes: [fluid, intraretinal, subretinal]
    preprocessing: {grid: [224, 320]}
    snake: {alpha: 0.02, points: 200, softness: 1.0, max_steps: 150, tolerance: 0.05}
    min_area: 25
  epochs: 40
  samples: 400
  patch: [160, 160]
  gvf_steps: 12
  field_weight: 10.0
  augmentation: {rotate: 12, zoom: 0.25, stretch: 0.25, paint: {pockets: 0.35, shadow: 0.2, text: 0.1}}
paper:
  recipe:
    preprocessing: {grid: [512, 1024]}
  patch: [512, 1024]
