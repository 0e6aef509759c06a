units += {'formats_files': files(
  'class_folders.cc',
  'fetch_files.cc',
  'path_resolver.cc',
  'read_file.cc',
  'read_file_stage.cc',
  'read_files.cc',
)}
