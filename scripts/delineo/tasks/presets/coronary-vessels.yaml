extends: befd-unet
compact:
  recipe:
    classes: [vessel]
    preprocessing: {grid: [448, 448], clahe: true}
  samples: 600
  batch_size: 6
  patch: [192, 192]
  augmentation: {rotate: 20, zoom: 0.2, shift: 0.05, paint: {light: 0.3, text: 0.05}}
