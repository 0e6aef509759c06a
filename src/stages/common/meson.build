units += {'stages_common': files('window.cc')}
