# Show, Attend and Tell on a frozen SigLIP2. The settings were chosen on the validation split of a sample of ArtEmis.
model: artemis_hf.models.SatModel
# A frozen encoder sees each painting once, which is what lets a CPU train this speaker.
encoder:
  name: google/siglip2-base-patch16-224
  grid_size: 4
config:
  standardize: true
  # The sizes and the dropout suit some thousands of paintings. For all of ArtEmis, start from the `paper` recipe.
  word_size: 256
  hidden_size: 384
  attention_size: 192
  deep_output: true
  dropout: 0.4
  recurrent_dropout: false
  feature_dropout: 0.3
  word_dropout: 0.1
  attention_penalty: 0.2
  # This does most to make the emotion heard. Without it, a painting often gets one caption for several emotions.
  direct_emotion: true
  # Guidance compares the decoder with and without each input, so training must sometimes hide them.
  emotion_dropout: 0.1
  image_dropout: 0.1
  # A larger scale makes the emotion clearer, and lowers CIDEr. The image's scale makes captions more specific.
  emotion_scale: 1.25
  image_scale: 1.4
  # The authors' value.
  beam_temperature: 0.3
text:
  # Guidance shortens captions, which costs CIDEr. A shortest length wins that back.
  shortest_percentile: 20
generation:
  # Beams keep those longer sentences whole.
  num_beams: 3
  no_repeat_ngram_size: 2
# The validation loss is lowest after about five epochs. Label smoothing is off: it gave fewer different captions.
epochs: 6
# A small dataset gets more epochs, to reach this many steps.
min_steps: 300
batch_size: 64
batch_per_gpu: true
learning_rate: 2.0e-3
weight_decay: 0.1
warmup_steps: 100
