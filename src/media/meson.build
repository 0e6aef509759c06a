library_sources += files('bytes.cc', 'cut.cc', 'npy.cc', 'pixels.cc')

if has_media
  library_sources += files(
    'audio.cc',
    'huffman.cc',
    'image.cc',
    'jpeg.cc',
    'jpeg_scan.cc',
    'jpeg_trial.cc',
    'orientation.cc',
    'png.cc',
    'webp.cc',
  )
else
  library_sources += files('without_codecs.cc')
endif
