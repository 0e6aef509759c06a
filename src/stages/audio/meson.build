units += {'stages_audio': files('decode_audio.cc')}
