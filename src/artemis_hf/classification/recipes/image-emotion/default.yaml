# A linear layer on SigLIP2's pooled vector. The grid is not used: it lets this model share SAT's feature cache.
encoder:
  name: google/siglip2-base-patch16-224
  grid_size: 4
dropout: 0.5
epochs: 20
min_steps: 100
batch_size: 128
learning_rate: 1.0e-3
weight_decay: 3
patience: 20
