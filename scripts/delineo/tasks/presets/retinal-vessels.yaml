extends: befd-unet
compact:
  recipe:
    classes: [vessel, artery, vein]
    network: {widths: [16, 32, 48, 64]}
    preprocessing: {grid: [768, 768], channel: green, clahe: true}
    threshold: 0.45
  samples: 1000
  patch: [112, 112]
  region_loss: bce
  augmentation:
    {rotate: 180, flip_vertical: true, zoom: 0.25, shift: 0.2, paint: {lesions: 0.25, light: 0.3, rim: 0.08}}
paper:
  recipe:
    preprocessing: {grid: [544, 544]}
  patch: [544, 544]
