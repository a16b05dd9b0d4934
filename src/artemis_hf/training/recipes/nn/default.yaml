# Neighbours by SigLIP2's pooled vector. The grid is not used: it lets this speaker share SAT's feature cache.
model: artemis_hf.models.NearestNeighbourModel
encoder:
  name: google/siglip2-base-patch16-224
  grid_size: 4
config:
  neighbours: 3
  distance: cosine
text:
  min_count: 1
  truncate: 200
generation:
  max_new_tokens: 201
epochs: 0
