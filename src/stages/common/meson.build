units += {'stages_common': files('scalar_key.cc', 'window.cc')}
