# A listener for a speaker, to steer its beam search: give a trained one with --init-from. It takes no steps.
# The strengths were chosen for the default SAT: see docs/results.md.
config:
  listener: true
  emotion_scale: 1
  image_scale: 1
  beam_temperature: 1.0
text:
  shortest_percentile: 0
generation:
  num_beams: 4
  length_penalty: 0.0
  early_stopping: true
  max_new_tokens: 24
epochs: 0
