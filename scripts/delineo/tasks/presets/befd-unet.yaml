# Presets that the BEFD-UNet tasks share.
compact:
  recipe:
    network: {outputs: region}
  epochs: 60
  validation_interval: 10
# An encoder that starts from ImageNet weights, which training downloads.
pretrained:
  recipe:
    network: {encoder: resnet18, widths: [32, 48, 64, 96, 96]}
  pretrained: true
  learning_rate: 0.006
# Zhang et al. 2020: five levels from 64 channels, Adam on cross-entropy, 30,000 steps of 8 whole images.
paper:
  recipe:
    network: {widths: [64, 128, 256, 512, 1024], decoder: classic, enhance: true, denoise: true}
    preprocessing: {grid: [512, 512], clahe: true}
    threshold: 0.5
  epochs: 300
  samples: 800
  batch_size: 8
  patch: [512, 512]
  optimiser: adam
  learning_rate: 0.001
  weight_decay: 0
  schedule: constant
  region_loss: bce
  augmentation:
    {rotate: 0, zoom: 0, stretch: 0, shift: 0, gamma: 0, contrast: 0, noise: 0, blur: 0, flip_vertical: true, paint: null}
# The four networks of the paper's ablation. Each can follow another preset.
unet: {recipe: {network: {enhance: false, denoise: false}}}
be-unet: {recipe: {network: {enhance: true, denoise: false}}}
fd-unet: {recipe: {network: {enhance: false, denoise: true}}}
befd-unet: {recipe: {network: {enhance: true, denoise: true}}}
