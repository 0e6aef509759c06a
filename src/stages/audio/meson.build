units += {'stages_audio': files(
  'clip_decoder.cc',
  'decode_audio.cc',
  'log_mel.cc',
  'mel_settings.cc',
  'span.cc',
  'spec_augment.cc',
)}
