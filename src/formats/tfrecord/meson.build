units += {'formats_tfrecord': files('record_writer.cc', 'tfrecord.cc')}
