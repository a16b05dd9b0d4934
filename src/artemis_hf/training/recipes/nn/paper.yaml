# The paper's three nearest paintings by VGG16's fc7.
encoder:
  name: timm/vgg16.tv_in1k
  grid_size: 0
config:
  distance: euclidean
