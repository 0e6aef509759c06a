media_sources = files('bytes.cc', 'npy.cc')
media_sources += files('audio/audio_info.cc', 'audio/audio_reader.cc', 'audio/mp3_frames.cc')

if has_media
  media_sources += files(
    'audio/containers.cc',
    'audio/flac.cc',
    'audio/flac_frame.cc',
    'audio/mp3.cc',
    'audio/sound_file.cc',
    'bmp.cc',
    'gif.cc',
    'huffman.cc',
    'image.cc',
    'jpeg.cc',
    'jpeg_scan.cc',
    'jpeg_trial.cc',
    'orientation.cc',
    'png.cc',
    'raster.cc',
    'webp.cc',
    'avif/avif.cc',
    'avif/heif.cc',
    'avif/yuv.cc',
    'tiff/tiff.cc',
    'tiff/tiff_file.cc',
  )
else
  media_sources += files('without_codecs.cc')
endif
units += {'media': media_sources}
