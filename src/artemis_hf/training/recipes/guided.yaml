# A listener for a speaker, to steer its beam search: give a trained one with --init-from. It takes no steps.
config:
  # Its three strengths have their defaults in the speaker's config. They were chosen for SAT, on validation: less
  # `painting_guidance` lowers CIDEr, and more `emotion_guidance` trades CIDEr for a clearer emotion.
  listener: true
  # The listener takes the place of classifier-free guidance.
  emotion_scale: 1
  image_scale: 1
  beam_temperature: 1.0
text:
  shortest_percentile: 0
generation:
  num_beams: 4
  # `length_guidance` sets the length. With a length penalty in its place, captions shrink and CIDEr falls.
  length_penalty: 0.0
  early_stopping: true
  max_new_tokens: 24
epochs: 0
