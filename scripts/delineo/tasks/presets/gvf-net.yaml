# Presets that the GVF-Net tasks share.
compact:
  recipe:
    network: {outputs: field+region}
# An encoder that starts from ImageNet weights, which training downloads.
pretrained:
  recipe:
    network: {encoder: resnet18, widths: [32, 48, 64, 96, 96]}
  pretrained: true
  learning_rate: 0.006
# Rong et al. 2019: 14 convolutions, 3 poolings, no normalisation, the field alone, and plain SGD.
paper:
  recipe:
    network: {outputs: field, widths: [64, 128, 256, 512], decoder: classic, batch_norm: false}
    preprocessing: {close_grid: null}
    snake: {alpha: 0.7, beta: 0.0}
    start: ellipse
  epochs: 66
  batch_size: 3
  samples: null
  optimiser: sgd
  learning_rate: 0.02
  weight_decay: 0.0005
  schedule: constant
  xavier: true
  field_weight: 1.0
  gvf_steps: 80
  augmentation: null
