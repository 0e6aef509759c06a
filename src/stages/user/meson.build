units += {'stages_user': files('callback.cc')}
