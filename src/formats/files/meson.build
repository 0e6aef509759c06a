units += {'formats_files': files('class_folders.cc', 'read_files.cc', 'whole_file.cc')}
