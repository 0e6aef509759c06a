units += {'formats_registry': files('detect.cc', 'sniff.cc')}
