units += {'base': files(
  'error.cc',
  'frame_id.cc',
  'op_names.cc',
  'secrets.cc',
  'system/affinity.cc',
  'system/cgroups.cc',
  'system/cores.cc',
  'system/folder.cc',
  'system/process.cc',
  'system/procfs.cc',
  'url.cc',
  'wire.cc',
)}
