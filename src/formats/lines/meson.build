units += {'formats_lines': files('line_numbers.cc', 'lines.cc', 'text_source.cc')}
