kernel_sources = files('pad.cc', 'varint.cc')
