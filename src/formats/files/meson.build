units += {'formats_files': files('class_folders.cc', 'read_files.cc')}
