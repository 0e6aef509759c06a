units += {'stages_common': files('first_record.cc', 'window.cc')}
