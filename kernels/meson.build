kernel_sources = files('cast.cc', 'pad.cc', 'varint.cc')
