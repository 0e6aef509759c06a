units += {'formats_lines': files('line_numbers.cc', 'text_line.cc', 'text_source.cc')}
