units += {'collate': files('block_writer.cc', 'deferred_conversion.cc', 'fill.cc', 'runs.cc')}
