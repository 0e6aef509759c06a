units += {'sharding': files(
  'assign_splits.cc',
  'braces.cc',
  'file_lookup.cc',
  'filespec.cc',
  'fingerprint.cc',
  'glob.cc',
  'junk_files.cc',
  'matches.cc',
  'shuffle_splits.cc',
)}
