units += {'formats_fixed_length': files('fixed_length.cc', 'read_fixed_length.cc')}
