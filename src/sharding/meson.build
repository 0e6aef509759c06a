units += {'sharding': files(
  'assign_splits.cc',
  'braces.cc',
  'content_sample.cc',
  'filespec.cc',
  'fingerprint.cc',
  'glob.cc',
  'junk_files.cc',
  'matches.cc',
  'shuffle_splits.cc',
  'url_lookup.cc',
)}
