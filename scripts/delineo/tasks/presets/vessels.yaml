# The classes, the channels, the grid and the patch come from the data.
extends: befd-unet
compact:
  recipe:
    classes: [vessel]
    network: {widths: [16, 32, 48, 64], enhance: true, denoise: true}
    preprocessing: {grid: [512, 512]}
    check_kind: false
  epochs: 40
  samples: 600
  patch: [128, 128]
  augmentation: {rotate: 180, flip_vertical: true, zoom: 0.2}
